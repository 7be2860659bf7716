"""Follows a message through Python source, to see whether it reaches a model, and whether it is run as a command."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache

from agenteval.commands.candidates.code import SETTING_NAME, Code, FunctionNode, callee, last_name, parameters
from agenteval.commands.candidates.model_calls import CallReader, Definition

ARGUMENT, STDIN = "sys.argv", "sys.stdin"
_LOSES_THE_TEXT = ("int", "float", "bool", "len", "open", "Path", "isinstance")
_STORES = ("append", "extend", "insert", "add", "update", "setdefault", "put", "add_user_message", "add_message")
_CALLS_ITS_ARGUMENT = {"to_thread": 0, "run_in_threadpool": 0, "submit": 0, "partial": 0, "run_in_executor": 1}


class Flow:
    """Follows messages through one repository. The order of statements is ignored."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.calls = CallReader(code)
        self.nodes = cache(lambda function: list(ast.walk(function.node)))
        self.leads_to_a_model = cache(self._leads_to_a_model)

    def reaches_a_model(self, starts: dict[Definition, set[str]], shared: Iterable[str] = ()) -> bool:
        """Whether the message is sent to a model, and is nowhere run as a command or as code.

        `starts` has the functions that run first, each with its variables that hold the message. `shared` names what
        holds it in every function: an attribute, as `.prompt`, or ARGUMENT or STDIN.
        """
        search = _Search(self, starts, shared)
        search.run()
        return search.is_sent and not search.is_run

    def top_level(self, path: str) -> Definition:
        """The file's statements other than its definitions, as if they were a function."""
        node = ast.parse("def top_level(): pass").body[0]
        assert isinstance(node, ast.FunctionDef)
        node.body = [one for one in self.code.body(path) if not isinstance(one, FunctionNode | ast.ClassDef)]
        return Definition(path, node)

    def _leads_to_a_model(self, start: Definition) -> bool:
        functions, seen = [start], {start}
        for function in functions:
            for call in self.nodes(function):
                if isinstance(call, ast.Call):
                    if self.calls.asks_a_model(function.path, call):
                        return True
                    new = set(self.calls.targets(function.path, call)) - seen
                    seen |= new
                    functions += new
        return False


class _Search:
    """Spreads one message from variable to variable, until it gets no further."""

    def __init__(self, flow: Flow, starts: dict[Definition, set[str]], shared: Iterable[str]) -> None:
        self._flow, self._calls = flow, flow.calls
        self._holders = {function: set(names) for function, names in starts.items()}
        self._shared = set(shared)
        self._returning: set[Definition] = set()  # the functions that return the message
        self.is_sent = self.is_run = False

    def run(self) -> None:
        before = None
        while before != self._progress() and not self.is_run:
            before = self._progress()
            for function in list(self._holders):
                for node in self._flow.nodes(function):
                    self._visit(function, node)

    def _progress(self) -> tuple[int, ...]:
        return len(self._holders), sum(map(len, self._holders.values())), len(self._shared), len(self._returning)

    def _visit(self, function: Definition, node: ast.AST) -> None:
        if isinstance(node, ast.Call):
            self._visit_call(function, node)
        elif isinstance(node, ast.Return) and self._holds(function, node.value):
            self._returning.add(function)
        for target, value in _bindings(node):
            if self._holds(function, value):
                self._mark(function, target)

    def _visit_call(self, function: Definition, call: ast.Call) -> None:
        position = _CALLS_ITS_ARGUMENT.get(callee(call))
        if position is not None and len(call.args) > position:
            call = ast.Call(call.args[position], call.args[position + 1 :], call.keywords)
        is_given = any(self._holds(function, one) for one in (*call.args, *call.keywords))
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        if self._calls.runs_its_argument(function.path, call):
            self.is_run |= is_given
        elif self._calls.asks_a_model(function.path, call):
            self.is_sent |= is_given or self._holds(function, owner)
        else:
            if is_given and owner and callee(call) in _STORES:
                self._mark(function, owner)
            # A function that is not handed the message may find it on `self`, in a global or among parsed arguments.
            may_find_it = last_name(owner) == "self" or "args" in map(last_name, call.args)
            for target in self._calls.targets(function.path, call):
                if is_given or may_find_it or target.path == function.path or self._is_entry(function):
                    self._holders.setdefault(target, set()).update(self._given_to(target, function, call))

    def _is_entry(self, function: Definition) -> bool:
        return function.node.name in ("top_level", "main")

    def _given_to(self, target: Definition, caller: Definition, call: ast.Call) -> Iterator[str]:
        """The parameters of `target` in which the call passes the message."""
        names = [one.arg for one, _ in parameters(target.node) if one.arg not in ("self", "cls")]
        rest = [one.arg for one in (target.node.args.vararg, target.node.args.kwarg) if one]
        for index, argument in enumerate(call.args):
            if self._holds(caller, argument):
                yield from names[index : index + 1] or rest
        for keyword in call.keywords:
            if self._holds(caller, keyword):
                yield from [keyword.arg] if keyword.arg and keyword.arg in names else rest or names

    def _mark(self, function: Definition, target: ast.expr) -> None:
        if isinstance(target, ast.Name):
            is_global = target.id in self._flow.code.top_level_names(function.path)
            (self._shared if is_global else self._holders[function]).add(
                f"{function.path}:{target.id}" if is_global else target.id
            )
        elif isinstance(target, ast.Attribute):
            self._shared.add(f".{target.attr}")
        elif isinstance(target, ast.Subscript | ast.Starred):
            self._mark(function, target.value)
        elif isinstance(target, ast.Tuple | ast.List):
            for one in target.elts:
                self._mark(function, one)

    def _holds(self, function: Definition, node: ast.AST | None) -> bool:
        """Whether the expression's value may have the message's text in it. A model's reply does not count."""
        path = function.path
        if node is None or isinstance(node, ast.Compare | ast.Constant):
            return False
        if isinstance(node, ast.keyword) and SETTING_NAME.fullmatch(node.arg or ""):
            return False
        if isinstance(node, ast.Name | ast.Attribute) and self._calls.full_name(path, node) in self._shared:
            return True
        if isinstance(node, ast.Name):
            return node.id in self._holders[function] or f"{path}:{node.id}" in self._shared
        if isinstance(node, ast.Attribute) and f".{node.attr}" in self._shared:
            return True
        if isinstance(node, ast.Subscript) and self._calls.full_name(path, node.value) == ARGUMENT:
            return ARGUMENT in self._shared and ast.unparse(node.slice) in ("1", "1:", "-1")
        if isinstance(node, ast.Call):
            targets = self._calls.targets(path, node)
            wants_json = callee(node) == "loads" and "argv" in ast.unparse(node)
            if callee(node) in _LOSES_THE_TEXT or wants_json or self._calls.asks_a_model(path, node):
                return False
            if self._returning.intersection(targets):
                return True
            if any(one.node.name != "__init__" and self._flow.leads_to_a_model(one) for one in targets):
                return False
        return any(self._holds(function, child) for child in ast.iter_child_nodes(node))


def _bindings(node: ast.AST) -> list[tuple[ast.expr, ast.expr | None]]:
    """What the node assigns to, each with the value."""
    if isinstance(node, ast.Assign):
        return [(target, node.value) for target in node.targets]
    if isinstance(node, ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
        return [(node.target, node.value)]
    if isinstance(node, ast.For | ast.AsyncFor | ast.comprehension):
        return [(node.target, node.iter)]
    if isinstance(node, ast.withitem) and node.optional_vars:
        return [(node.optional_vars, node.context_expr)]
    return []
