"""Jinja's code generator, with shortcuts for plain data. It is private API of Jinja 3.1.

For `message.role` it writes, where `t` is a scratch variable:

    t.get('role', UNDEFINED) if type(t := message) is dict else attribute(t, 'role')

A name from a template is written as a Python attribute only if one of the sets below holds it.
"""

from collections.abc import Iterable
from typing import Any

import jinja2
from jinja2 import nodes, runtime
from jinja2.compiler import CodeGenerator, Frame

from hfplug.chat.compiler.runtime import LOOP_ATTRIBUTES, UNDEFINED, Loop, Namespace, Sandbox

MISSING = jinja2.utils.missing  # what `resolve` gives for a variable that is not set

_DICT_ATTRIBUTES = frozenset(dir(dict))  # Jinja finds these even where a dict has no such key
_METHODS = dict.fromkeys(["get", "items", "keys", "values"], "dict") | dict.fromkeys(
    ["startswith", "endswith", "strip", "lstrip", "rstrip", "split", "replace", "lower", "upper"],
    "str",
)
_TESTS = {
    "string": "isinstance(%s, str)",
    "defined": "(not isinstance(%s, Undefined))",
    "undefined": "isinstance(%s, Undefined)",
    "none": "((t := %s) is None)",
    "mapping": "(type(t := %s) is dict or environment.tests['mapping'](t))",
}
_TRIM = "(t.strip() if type(t := %s) is str else environment.filters['trim'](t))"
_UNSUPPORTED = (
    *(nodes.Block, nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport),
    nodes.EvalContextModifier,
)


def compile_function(environment: Any, tree: nodes.Template) -> Any:
    """`render(resolve) -> (pieces, marks, parts)`, or None if the template is not covered.

    A mark is the number of pieces before a generation block, and the block's text. A part is a
    message's role, and the range of pieces that one iteration of a loop wrote for it.
    """
    everything = list(tree.find_all(nodes.Node))
    if not jinja2.__version__.startswith("3.1.") or not all(map(_is_covered, everything)):
        return None
    generator = _Generator(environment, everything)
    generator.visit(tree)
    sandbox = Sandbox(environment)
    names = {name: getattr(runtime, name) for name in runtime.exported}
    names |= {name: getattr(sandbox, name) for name in ("attribute", "item", "method", "call")}
    names |= {
        "environment": environment,
        "context": sandbox.context,
        "concat": "".join,
        "printed": str,
    }
    names |= {"UNDEFINED": UNDEFINED, "Loop": Loop, "Namespace": Namespace}
    names |= {"undefined": environment.undefined, "cond_expr_undefined": lambda hint: UNDEFINED}
    if sum(map(_is_loop, everything)) == sum(map(_is_loop_attribute, everything)):
        names["LoopContext"] = Loop.over
    exec(compile(generator.stream.getvalue(), "<chat template>", "exec"), names)  # type: ignore[attr-defined]
    return names["render"]


def _is_covered(node: nodes.Node) -> bool:
    match node:
        case nodes.Name(name="self") | nodes.Const(value="sameas"):
            return False
        case nodes.Test(name="sameas"):  # transformers copies the data, which changes identities
            return all(
                isinstance(a, nodes.Const) and a.value in (True, False, None) for a in node.args
            )
        case nodes.Keyword(key="_loop_vars" | "_block_vars"):  # Jinja's calls swallow these
            return False
        case nodes.NSRef(attr=name):
            return not name.startswith("_")
        case nodes.CallBlock() if _is_generation(node):
            special = ("caller", "varargs", "kwargs")
            return not any(name.name in special for name in node.find_all(nodes.Name))
    return not isinstance(node, _UNSUPPORTED)


def _is_generation(node: nodes.CallBlock) -> bool:
    return isinstance(node.call.node, nodes.ExtensionAttribute)


def _is_name(node: nodes.Node | None, names: Iterable[str]) -> bool:
    return isinstance(node, nodes.Name) and node.name in names


def _is_loop(node: nodes.Node) -> bool:
    return _is_name(node, ["loop"])


def _is_loop_attribute(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Getattr) and _is_loop(node.node) and node.attr in LOOP_ATTRIBUTES


def _has_arguments(node: nodes.Filter | nodes.Test) -> bool:
    return bool(node.args or node.kwargs or node.dyn_args or node.dyn_kwargs)


class _Generator(CodeGenerator):
    def __init__(self, environment: Any, everything: list[nodes.Node]) -> None:
        super().__init__(environment, None, None)
        self._namespaces = {node.name for node in everything if isinstance(node, nodes.NSRef)}
        self._loops = {id(node.body): node for node in everything if isinstance(node, nodes.For)}

    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        frame = Frame(nodes.EvalContext(self.environment))
        frame.symbols.analyze_node(node)
        frame.buffer = "out"
        self.pull_dependencies(node.body)
        self.writeline("def render(resolve):")
        self.indent()
        self.writeline("out, marks, parts = [], [], []")
        self.enter_frame(frame)
        self.blockvisit(node.body, frame)
        self.writeline("return out, marks, parts")

    def pop_assign_tracking(self, frame: Frame) -> None:
        """Variables are not copied to the context, where only other templates would look."""
        self._assign_stack.pop()

    def visit_Output(self, node: nodes.Output, frame: Frame) -> None:
        """Piece by piece, as a generation block in a macro counts the pieces before it."""
        for child in node.nodes:
            super().visit_Output(nodes.Output([child], lineno=node.lineno), frame)

    def _output_child_pre(self, node: nodes.Expr, frame: Frame, finalize: Any) -> None:
        self.write("printed(")  # `str`, under a name that unrolling can replace

    def visit_CallBlock(self, node: nodes.CallBlock, frame: Frame) -> None:
        """As in transformers, a mark starts after the finished output, even inside a macro."""
        if not _is_generation(node):
            return super().visit_CallBlock(node, frame)
        inner = frame.inner()
        inner.symbols.analyze_node(node)
        self.buffer(inner)
        self.enter_frame(inner)
        self.blockvisit(node.body, inner)
        self.writeline(f"t = concat({inner.buffer})")
        self.writeline("marks.append((len(out), t))")
        self.simple_write("t", frame)

    def blockvisit(self, body: Iterable[nodes.Node], frame: Frame) -> None:
        """Around the body of a loop that writes to the output, record the part."""
        loop = self._loops.get(id(body))
        subject = loop and frame.buffer == "out" and self._subject(loop, frame)
        if not subject:
            return super().blockvisit(body, frame)
        message, start = self.temporary_identifier(), self.temporary_identifier()
        self.writeline(f"{message}, {start} = {subject}, len(out)")
        self.writeline("try:")  # for `continue` and `break`
        self.indent()
        super().blockvisit(body, frame)
        self.outdent()
        self.writeline("finally:")
        self.indent()
        self.writeline(
            f"if type({message}) is dict and 'role' in {message} and {start} < len(out):"
        )
        self.write(f" parts.append(({message}['role'], {start}, len(out)))")
        self.outdent()

    def _subject(self, loop: nodes.For, frame: Frame) -> str | None:
        """Code for an iteration's item: `x` in `for x in xs`, or `xs[i]` in `for i in range`."""
        writes = loop.find(nodes.Output) or loop.find(nodes.CallBlock)
        if not writes or not isinstance(loop.target, nodes.Name):
            return None
        target = frame.symbols.ref(loop.target.name)
        if not (isinstance(loop.iter, nodes.Call) and _is_name(loop.iter.node, ["range"])):
            return target
        for lookup in loop.find_all(nodes.Getitem):
            if isinstance(lookup.node, nodes.Name) and _is_name(lookup.arg, [loop.target.name]):
                items = frame.symbols.find_ref(lookup.node.name)
                return items and f"(item({items}, {target}) if type({items}) is list else None)"
        return None

    def visit_NSRef(self, node: nodes.NSRef, frame: Frame) -> None:
        """Assigning to anything but our own namespace fails, which leaves the chat to Jinja."""
        owner = frame.symbols.ref(node.name)
        self.writeline(f"({owner} if type({owner}) is Namespace else None).__dict__[{node.attr!r}]")

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        name = node.attr
        slow = f"attribute(t, {name!r})"
        if _is_loop_attribute(node):
            self._choose(node.node, frame, "Loop", f"t.{name}", slow)
        elif _is_name(node.node, self._namespaces):
            self._choose(
                node.node, frame, "Namespace", f"t.__dict__.get({name!r}, UNDEFINED)", slow
            )
        elif name not in _DICT_ATTRIBUTES:
            self._choose(node.node, frame, "dict", f"t.get({name!r}, UNDEFINED)", slow)
        else:
            self._around("attribute(", node.node, frame, f", {name!r})")

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        match node.arg:
            case nodes.Slice():
                super().visit_Getitem(node, frame)
            case nodes.Const(value=str(key)) if key not in _DICT_ATTRIBUTES:
                fast, slow = f"t.get({key!r}, UNDEFINED)", f"item(t, {key!r})"
                self._choose(node.node, frame, "dict", fast, slow)
            case _:
                self._around("item(", node.node, frame, ", ")
                self._around("", node.arg, frame, ")")

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        is_positional = not (node.kwargs or node.dyn_args or node.dyn_kwargs or forward_caller)
        if isinstance(node.node, nodes.Getattr) and node.node.attr in _METHODS and is_positional:
            owner, name = node.node.node, node.node.attr
            self._choose(owner, frame, _METHODS[name], f"t.{name}", f"method(t, {name!r})")
            self.write("(")
            for argument in node.args:
                self._around("", argument, frame, ", ")
        else:
            self._around("call(", node.node, frame, "")
            self.signature(node, frame, {"caller": "caller"} if forward_caller else None)
        self.write(")")

    def visit_Filter(self, node: nodes.Filter, frame: Frame) -> None:
        if node.name != "trim" or node.node is None or _has_arguments(node):
            return super().visit_Filter(node, frame)
        before, after = _TRIM.split("%s")
        self._around(before, node.node, frame, after)

    def visit_Test(self, node: nodes.Test, frame: Frame) -> None:
        if node.name not in _TESTS or _has_arguments(node):
            return super().visit_Test(node, frame)
        before, after = _TESTS[node.name].split("%s")
        self._around(before, node.node, frame, after)

    def _choose(self, node: nodes.Node, frame: Frame, kind: str, fast: str, slow: str) -> None:
        """`fast` if the node's value, which both call `t`, has exactly the type `kind`."""
        self._around(f"({fast} if type(t := ", node, frame, f") is {kind} else {slow})")

    def _around(self, before: str, node: nodes.Node, frame: Frame, after: str) -> None:
        self.write(before)
        self.visit(node, frame)
        self.write(after)
