"""Stepping through a LAMMPS input script.

LAMMPS's own reader never gives control back, and a callback can be registered only between two commands.
So `jump`, `include` and `if` are followed here, and every other command goes to LAMMPS as it stands.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ase_ead.errors import EADError

MARKER = "# ase-ead start"

_MARKER = re.compile(r"\s*#\s*ase-ead\s+start\s*$", re.IGNORECASE)
_WORD = re.compile(r'''""".*?"""|"[^"]*"|'[^']*'|#.*|(?:\$\([^)]*\)|[^\s#])+''', re.DOTALL)
_SCRATCH = "ase_ead_scratch"
_MAX_DEPTH = 16  # of includes, as in LAMMPS


class Command(NamedTuple):
    text: str
    path: Path
    line: int

    @property
    def words(self) -> list[str]:
        """With their quotes, and without the comment."""
        return [word for word in _WORD.findall(self.text) if not word.startswith("#")]

    @property
    def name(self) -> str:
        return MARKER if _MARKER.match(self.text) else "".join(self.words[:1])

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"


def read_script(path: Path) -> list[Command]:
    """The commands of a file, with continued lines and triple quotes joined."""
    if not path.is_file():
        raise EADError(f"The LAMMPS script {path} does not exist: check the path.")
    commands, text, first = [], "", 1
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    for number, line in enumerate([*lines, ""], 1):
        text += line.rstrip()
        if text.endswith("&"):
            text = text[:-1]
        elif text.count('"""') % 2 and number <= len(lines):
            text += "\n"
        else:
            commands.append(Command(text, path, first))
            text, first = "", number + 1
    return commands


class Interpreter:
    """Yields the commands that LAMMPS would run. The caller runs each before asking for the next.

    `line` is how far the main script has come.
    """

    def __init__(self, lmp: Any, path: Path) -> None:
        self._lmp, self.path, self._skip_jump, self.line = lmp, path, False, 0
        self.current = Command("", path, 0)

    def __iter__(self) -> Iterator[Command]:
        return self._file(self.path, 0)

    def value(self, word: str) -> str:
        """A word with its variables substituted."""
        if "$" not in word:
            return _unquoted(word)
        self._lmp.command(f"variable {_SCRATCH} string {word}")
        return self._lmp.extract_variable(_SCRATCH)

    def _file(self, path: Path, depth: int) -> Iterator[Command]:
        if depth > _MAX_DEPTH:
            raise EADError(f"{path} is included more than {_MAX_DEPTH} levels deep: does it include itself?")
        pending = read_script(path)[::-1]
        while pending:
            self.current = command = pending.pop()
            if not depth and command.path == self.path:
                self.line = command.line
            name, arguments = command.name, command.words[1:]
            if name.startswith("$"):
                pending.append(command._replace(text=" ".join([self.value(f'"{name}"'), *arguments])))
            elif name == "if" and "then" in arguments:
                pending += [command._replace(text=text) for text in reversed(self._branch(arguments))]
            elif name == "include" and len(arguments) == 1:
                yield from self._file(Path(self.value(arguments[0])), depth + 1)
            elif name == "jump" and arguments:
                if not self._skip_jump:
                    pending = self._jump(command, *map(self.value, arguments[:2]))[::-1]
                self._skip_jump = False
            elif name:
                yield command
                if name == "next":  # LAMMPS deletes a variable that has run out, and skips the next jump
                    self._skip_jump |= not all(self._lmp.has_id("variable", self.value(v)) for v in arguments)

    def _jump(self, jump: Command, target: str, label: str | None = None) -> list[Command]:
        commands = read_script(jump.path if target == "SELF" else Path(target))
        if label is None:
            return commands
        for index, command in enumerate(commands):
            if command.words == ["label", label]:
                return commands[index:]
        raise EADError(f"{jump.place} jumps to the label {label}, which {target} lacks: add it.")

    def _branch(self, words: list[str]) -> list[str]:
        """The commands of the branch of an `if` that holds. LAMMPS judges the conditions."""
        then = words.index("then")
        heads, bodies = [f"if {' '.join(words[:then])} then"], [list[str]()]
        rest = iter(words[then + 1 :])
        for word in rest:
            if word in ("elif", "else"):
                heads.append(f"elif {next(rest, '')}" if word == "elif" else word)
                bodies.append([])
            else:
                bodies[-1].append(_unquoted(word))
        choices = (f'{head} "variable {_SCRATCH} string {index}"' for index, head in enumerate(heads))
        self._lmp.command(f"variable {_SCRATCH} string {len(heads)}")
        self._lmp.command(" ".join(choices))
        return [*bodies, []][int(self._lmp.extract_variable(_SCRATCH))]


def _unquoted(word: str) -> str:
    marks = 3 if word.startswith('"""') else int(word[0] in "\"'")
    return word[marks : len(word) - marks]
