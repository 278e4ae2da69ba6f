"""Which files a project has: those that its .sqlproj lists, or those in a plain folder."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.schema.read.sqlcmd import find_path
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.tsql.tokens import Reader

REFACTOR_LOG = Name("dbo", "__RefactorLog")  # where SqlPackage and Visual Studio record the entries that they applied


@dataclass(frozen=True)
class Rename:
    """An entry of the refactor log. `path` is the schema, the object and, for a column, the column."""

    key: str
    path: tuple[str, ...]
    new: str
    moves_schema: bool = False


@dataclass
class Manifest:
    root: Path
    objects: list[Path] = field(default_factory=list)
    before: list[Path] = field(default_factory=list)
    after: list[Path] = field(default_factory=list)
    renames: list[Rename] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_manifest(path: Path) -> Manifest:
    path = path.resolve()
    if path.is_file() and path.suffix.lower() == ".sqlproj":
        return _from_sqlproj(path)
    if not path.is_dir():
        raise EtlSqlError(f"{path} is neither a folder nor a .sqlproj file.")
    projects = _files(path, ".sqlproj")
    if len(projects) > 1:
        raise EtlSqlError(f"{path} holds several projects: {', '.join(each.name for each in projects)}. Name one.")
    if projects:
        return _from_sqlproj(projects[0])
    manifest = Manifest(path, renames=[each for log in _files(path, ".refactorlog") for each in _read_renames(log)])
    for file in _files(path, ".sql"):
        script = re.fullmatch(r"(script\.)?(pre|post)[-_]?deploy(ment)?\d*\.sql", file.name.lower())
        (manifest.objects if not script else manifest.before if script.group(2) == "pre" else manifest.after).append(
            file
        )
    return manifest


def _files(root: Path, suffix: str) -> list[Path]:
    found = (each for each in root.rglob("*") if each.suffix.lower() == suffix and each.is_file())
    return sorted(each for each in found if not re.match(r"(bin|obj)/|(.*/)?\.", each.relative_to(root).as_posix()))


def _xml(path: Path) -> ElementTree.Element:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, OSError) as error:
        raise EtlSqlError(f"Cannot read {path}: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _from_sqlproj(path: Path) -> Manifest:
    project, manifest = _xml(path), Manifest(path.parent)
    sdk_style = project.get("Sdk") or project.find("Sdk") is not None
    globbed = sdk_style and project.findtext("*/EnableDefaultSqlItems", "").lower() != "false"
    objects = dict.fromkeys(_files(manifest.root, ".sql") if globbed else [])
    for item in project.findall("ItemGroup/*"):
        if item.tag == "SqlCmdVariable" and (default := item.findtext("DefaultValue")):
            manifest.variables[item.get("Include", "")] = default
        elif item.tag in ("ProjectReference", "ArtifactReference", "PackageReference"):
            manifest.notes.append(f"The project refers to {item.get('Include')}, whose objects are not deployed.")
        elif item.tag in ("Build", "None", "PreDeploy", "PostDeploy", "RefactorLog"):
            files = list(_matching(manifest.root, item.get("Include", ""), required=item.tag != "None"))
            removed = [*_matching(manifest.root, item.get("Remove", "") if item.tag == "Build" else "", required=False)]
            left_out = set(_matching(manifest.root, item.get("Exclude", ""), required=False))
            files = [file for file in files if file not in left_out]
            if item.tag == "Build":
                objects |= dict.fromkeys(files)
            for file in removed if item.tag == "Build" else files:
                objects.pop(file, None)
            if item.tag == "PreDeploy":
                manifest.before += files
            elif item.tag == "PostDeploy":
                manifest.after += files
            elif item.tag == "RefactorLog":
                manifest.renames += [each for file in files for each in _read_renames(file)]
    manifest.objects = list(objects)
    return manifest


def _matching(root: Path, patterns: str, required: bool) -> Iterator[Path]:
    for pattern in filter(None, (unquote(each.strip()).replace("\\", "/") for each in patterns.split(";"))):
        if "*" in pattern:
            yield from sorted(each for each in root.glob(re.sub(r"\*\*$", "**/*", pattern)) if each.is_file())
        elif (file := find_path(root, pattern)).is_file():
            yield file
        elif required:
            raise EtlSqlError(f"The project lists {pattern}, but there is no such file in {root}.")


def _read_renames(path: Path) -> Iterator[Rename]:
    for operation in _xml(path).findall("Operation"):
        values = {each.get("Name"): each.get("Value", "") for each in operation.findall("Property")}
        kind, key = operation.get("Name"), operation.get("Key", "")
        if kind not in ("Rename Refactor", "Move Schema"):
            raise EtlSqlError(f"{path.name} has the operation {kind!r}, which is not supported.")
        element = tuple(Reader(values.get("ElementName", "")).dotted())
        if kind == "Move Schema":
            yield Rename(key, element, values.get("NewSchema", "").strip("[]"), moves_schema=True)
        elif len(element) == 2 or values.get("ElementType", "").endswith("Column"):
            yield Rename(key, element, Reader(values.get("NewName", "")).dotted()[-1])
