"""Write the manual's two reference pages from the code. With --check, only say if they are stale.

Each page keeps its text down to MARKER. A command is described by its `--help`. A key is described
by the comment at the end of its line in conf/, and a choice by the comment that opens its file.
"""

import inspect
import json
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import typer
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

import workbench.sweep.composing  # noqa: F401  (registers the resolvers that conf/ uses)
from workbench.cli import COMMANDS, build_app

DOCS = Path(__file__).resolve().parent
CONF = DOCS.parent / "conf"
MARKER = "<!-- `make docs` writes the rest of this page from the code. -->\n"
GROUPS = {
    "data": "[Training data](data.md)",
    "recipe": "[The planned recipe](training.md#the-planned-recipe)",
    "model": "[Models](training.md#models)",
    "loss": "[Losses](training.md#losses)",
    "grid": "[Patches or whole images](training.md#patches-or-whole-images)",
    "train": "[Steps and validation](training.md#steps-and-validation)",
    "optimiser": "[Optimisers](training.md#optimisers)",
    "augment": "[Augmentation](training.md#augmentation)",
    "trainer": "[Your own trainer](trainers.md)",
    "study": "[Studies](sweeps.md#studies)",
}
# What a choice is made of, and no user sets.
WIRING = re.compile(r"\._target_$|^data\.(layout|recipe\.)|^grid\.kind$|^study\.")


def prose(text: str) -> str:
    """Help text as Markdown: options, settings and patterns become code."""
    text = " ".join(text.split()).replace("|", r"\|")
    code = r"`[^`]*`|(?<!\w)'[^' ]+'|--[a-z][\w-]*|[\w./]+=[^\s)]*[^\s).,;:]|\{\S+\}|\[\S.*?\]|\*"
    return re.sub(code, lambda found: f"`{found[0].strip('`')}`", text)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) if lines[2:] else ""


def commands(context: typer.Context) -> Iterator[typer.Context]:
    for name, command in context.command.commands.items():
        inner = typer.Context(command, context, name)
        yield from commands(inner) if hasattr(command, "commands") else [inner]


def parameter_row(parameter: Any, context: typer.Context) -> tuple[str, str]:
    term, meaning = parameter.metavar, parameter.help or ""
    if parameter.param_type_name == "option":
        term = parameter.get_help_record(context)[0]
        if parameter.required:
            meaning += " Required."
        elif not parameter.is_flag and parameter.default not in (None, ""):
            meaning += f" Default: `{parameter.default}`."
    # A bar would end the table's cell.
    return f"`{re.sub('[<>]', '', term).replace('|', '/')}`", prose(meaning)


def command_section(context: typer.Context) -> str:
    about, _, example = inspect.cleandoc(context.command.help).partition("\b\nExample:\n")
    parts = [f"## {context.command_path}\n"]
    parts += [prose(paragraph) + "\n" for paragraph in about.strip().split("\n\n")]
    if context.info_name == "sweep":
        return "\n".join([*parts, "It takes [keys](keys.md), such as `loss=dice,focal`.\n"])
    rows = [parameter_row(each, context) for each in context.command.params if not each.hidden]
    parts.append(f"```sh\n{textwrap.dedent(example).strip()}\n```\n")
    return "\n".join(filter(None, [*parts, table(["argument", "meaning"], rows)]))


def commands_page() -> str:
    app = typer.main.get_command(build_app(list(COMMANDS)))
    found = list(commands(typer.Context(app, info_name="workbench")))
    rows = [
        (
            f"[`{each.command_path.partition(' ')[2]}`](#{each.command_path.replace(' ', '-')})",
            prose(each.command.help.partition("\n")[0]),
        )
        for each in found
    ]
    return "\n".join([table(["command", "job"], rows), *map(command_section, found)])


def flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    keys = {}
    for key, value in values.items():
        nested = isinstance(value, dict) and key != "structures"
        keys |= flat(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return keys


@cache
def defaults(*overrides: str) -> dict[str, Any]:
    config = compose("config", ["data=folder", *overrides])
    return flat(OmegaConf.to_container(config, resolve=True))


def meanings(path: Path, prefix: str = "") -> dict[str, str]:
    text = path.read_text(encoding="utf-8")
    found, parents = {}, []
    for indent, key, rest in re.findall(r"^( *)(\w+):(.*)", text, re.MULTILINE):
        parents[len(indent) // 2 :] = [key]
        if comment := rest.partition(" # ")[2]:
            found[("" if "@package _global_" in text else prefix) + ".".join(parents)] = comment
    return found


def description(path: Path) -> str:
    found = re.match(r"(?:# @.*\n)?# (?!@)(.*)", path.read_text(encoding="utf-8"))
    return prose(found[1]) if found else ""


def shown(value: object) -> str:
    text = json.dumps(value, separators=(",", ":")).replace('"', "")
    return f"`{text if len(text) < 40 else text[:8] + '...'}`"


def key_rows(group: str, files: list[Path]) -> Iterator[tuple[str, str, str]]:
    """A row for each key and meaning, with the choices that have it and their defaults."""
    anywhere = meanings(CONF / "config.yaml")
    for path in reversed(files):
        anywhere |= meanings(path, f"{group}.")
    rows = defaultdict(lambda: defaultdict(list))
    for path in files:
        own, choice = meanings(path, f"{group}."), f"{group}={path.stem}"
        for key, value in defaults(choice).items():
            if key.startswith(f"{group}.") and not WIRING.search(key):
                default = shown(value)
                if (fixed := defaults(choice, "recipe=epochs")[key]) != value:
                    default += f" / {shown(fixed)}"
                rows[key, own.get(key) or anywhere.get(key, "")][default].append(f"`{path.stem}`")
    for (key, meaning), choices in rows.items():
        if key == "data.name":  # only repeats the choice
            choices = {shown(None): files}
        # Where every choice has the key, the commonest default needs no list of them.
        usual = max(choices, key=lambda default: len(choices[default]))
        everywhere = sum(map(len, choices.values())) == len(files) < 2 * len(choices[usual])
        cells = [usual] * everywhere + [
            f"{default} for {', '.join(names)}"
            for default, names in choices.items()
            if not (everywhere and default == usual)
        ]
        yield f"`{key}`", "; ".join(cells), prose(meaning)


def group_section(group: str) -> str:
    files = sorted((CONF / group).glob("*.yaml"))
    parts = [f"## {group}\n", f"See {GROUPS[group]}.\n"]
    if len(files) > 1:
        choices = [(f"`{path.stem}`", description(path)) for path in files]
        parts.append(table([f"`{group}=`", "meaning"], choices))
    if group not in ("recipe", "study"):
        parts.append(table(["key", "default", "meaning"], key_rows(group, files)))
    return "\n".join(parts)


def launcher_section(launcher: str) -> str:
    path = CONF / "cluster" / f"{launcher}.yaml"
    values = flat(OmegaConf.to_container(OmegaConf.load(path)))
    rows = [(f"`{key}`", shown(values[key]), prose(text)) for key, text in meanings(path).items()]
    headings = ["key under `hydra.launcher.`", "default", "meaning"]
    return f"With `hydra/launcher={launcher}`:\n\n{table(headings, rows)}"


def keys_page() -> str:
    with initialize_config_dir(str(CONF), version_base="1.3"):
        said = meanings(CONF / "config.yaml")
        own = [
            (f"`{key}`", shown(value), prose(said.get(key, "")))
            for key, value in defaults().items()
            if "." not in key and key not in GROUPS
        ]
        parts = ["## The sweep\n", "See [Sweeps](sweeps.md).\n"]
        parts += [table(["key", "default", "meaning"], own), *map(group_section, GROUPS)]
    parts += ["## Launchers\n", "See [Clusters](clusters.md).\n"]
    return "\n".join([*parts, *map(launcher_section, ["submitit_slurm", "ray"])])


def main(check: bool) -> None:
    for name, generate in ("commands.md", commands_page), ("keys.md", keys_page):
        old = (DOCS / name).read_text(encoding="utf-8")
        new = f"{old.partition(MARKER)[0]}{MARKER}\n{generate()}"
        if check and new != old:
            sys.exit(f"docs/{name} no longer matches the code. Run `make docs`.")
        (DOCS / name).write_text(new, encoding="utf-8")


if __name__ == "__main__":
    main(check="--check" in sys.argv)
