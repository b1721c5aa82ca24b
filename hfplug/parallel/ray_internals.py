"""All that leans on the internals of Ray."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def private_nodes() -> Iterator[None]:
    """Ray nodes started within listen on loopback alone, and contact no other host."""
    try:
        from ray._private import ray_constants, services
        from ray._private.node import Node

        saved = ray_constants.ENABLE_RAY_CLUSTER, Node.start_api_server
        # Replacing these two is of use only while Ray's start still goes through them.
        services.get_node_ip_address.__code__.co_names.index("ENABLE_RAY_CLUSTER")
        Node.start_head_processes.__code__.co_names.index("start_api_server")
    except (ImportError, AttributeError, ValueError) as error:
        raise RuntimeError(
            "hfplug cannot keep this version of Ray from contacting other hosts. Start Ray "
            "yourself and set RAY_ADDRESS, or use the local executor."
        ) from error
    environment = dict(os.environ)
    try:
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
        ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read the variable when it was imported
        # Even with the dashboard and usage statistics off, this server asks the metadata
        # addresses of three clouds where it runs. Ray has no setting for that.
        Node.start_api_server = lambda *_, **__: None
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER, Node.start_api_server = saved
        for name in os.environ.keys() - environment:
            del os.environ[name]
        os.environ.update(environment)


def in_ray_worker() -> bool:
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return False
    try:
        return bool(ray.get_runtime_context().worker.mode == ray.WORKER_MODE)
    except AttributeError:  # a driver that is taken for a worker is only slower
        return True
