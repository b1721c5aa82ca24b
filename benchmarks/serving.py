"""Latency and throughput of a server, with and without `plug`.

    python -m benchmarks.serving prose.parquet --workers 2

N threads, and then N forked processes, drain one queue of sentences after a warm-up on others.
They share one tokenizer and one model, and torch has one thread in each. Latency runs from taking
a request to having its answer. Each round has sentences of its own. It needs torch.
"""

import multiprocessing
import os
import random
import threading
import time
from functools import partial
from itertools import islice

import numpy as np
import torch
import transformers

import hfplug
from benchmarks import harness
from benchmarks.plug import sentences_of

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
WARM_UP = 20  # requests for each worker
FORK = multiprocessing.get_context("fork")


def tokenize(tokenizer, text):
    return tokenizer(text, truncation=True, return_tensors="pt")


def classify(model, tokenizer, text):
    with torch.inference_mode():
        return model(**tokenize(tokenizer, text))[0]


def serve(answer, requests, warm_up, worker_type, workers):
    """Each request's seconds, and the seconds for all of them."""
    # The queue is a shared position in `requests`, so taking one costs the same for both types.
    position = FORK.Value("q", 0)
    spans = np.frombuffer(FORK.RawArray("d", 2 * len(requests))).reshape(-1, 2)
    ready = FORK.Barrier(workers)

    def work():
        torch.set_num_threads(1)
        for text in warm_up:
            answer(text)
        ready.wait(timeout=300)
        while True:
            with position.get_lock():
                index = position.value
                position.value += 1
            if index >= len(requests):
                return
            start = time.perf_counter()
            answer(requests[index])
            spans[index] = start, time.perf_counter()

    servers = [worker_type(target=work) for _ in range(workers)]
    for worker in servers:
        worker.start()
    for worker in servers:
        worker.join()
    if not spans.all():
        raise SystemExit("A worker failed.")
    return spans[:, 1] - spans[:, 0], spans.max() - spans.min()


def measure(name, sentences, arguments):
    unseen = iter(sentences)
    warm_up = list(islice(unseen, WARM_UP))
    original = transformers.AutoTokenizer.from_pretrained(name)
    tokenizers = {"transformers": original, "plug": hfplug.plug(original)}
    model = transformers.AutoModel.from_pretrained(name).eval()
    jobs = {
        "tokenizer": (tokenize, arguments.requests),
        "with model": (partial(classify, model), arguments.model_requests),
    }
    for job, (answer, count) in jobs.items():
        for kind, worker_type in {"threads": threading.Thread, "processes": FORK.Process}.items():
            runs = {contender: [] for contender in tokenizers}
            for _ in range(arguments.rounds):
                queue = list(islice(unseen, count))
                if len(queue) < count:
                    raise SystemExit("The corpus has too few sentences. Lower --requests.")
                for contender, tokenizer in tokenizers.items():
                    work = partial(answer, tokenizer)
                    runs[contender].append(
                        serve(work, queue, warm_up, worker_type, arguments.workers)
                    )
                if any(tokenizers["plug"](text).data != original(text).data for text in queue):
                    raise SystemExit("The ids differ from those of transformers.")
            for contender, results in runs.items():
                latencies, total = min(results, key=lambda result: result[1])
                summary = [latencies.mean(), *np.percentile(latencies, [50, 99])]
                figures = [*(float(seconds) * 1000 for seconds in summary), len(queue) / total]
                yield [job, f"{arguments.workers} {kind}", contender, *figures]


def main():
    parser = harness.argument_parser(__doc__, tokenizers=[MODEL])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--model-requests", type=int, default=200)
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # a request is one text, and workers fork
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    header = ["Job", "Workers", "Tokenizer", "Mean ms", "Median ms", "p99 ms", "Requests/s"]
    for corpus in arguments.corpora:
        texts = harness.read_corpus(corpus, arguments.column)
        needed = WARM_UP + 2 * arguments.rounds * (arguments.requests + arguments.model_requests)
        sentences = sentences_of(texts, needed)
        random.Random(0).shuffle(sentences)
        for name in arguments.tokenizers:
            title = f"{harness.label(corpus)}, {harness.label(name)}"
            harness.print_table(header, measure(name, sentences, arguments), title)


if __name__ == "__main__":
    main()
