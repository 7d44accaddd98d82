"""Gives each column of the items a role, which the model keeps for every later batch."""

from collections import defaultdict

import numpy as np

from labelquorum.data.items import WIDE, Roles
from labelquorum.data.names import INDEX_LIKE, name_key
from labelquorum.data.rules import Rule
from labelquorum.errors import InputError, refuse
from labelquorum.readers.cells import READERS, as_list, known_cells, read_numbers
from labelquorum.readers.folder import Folder
from labelquorum.readers.leaks import find_labels, is_named_like_a_label
from labelquorum.readers.looks import look_of
from labelquorum.readers.tables import Table

LISTED = 12  # columns of one role, in the summary
IN_THE_SUMMARY = {"columns": "numbers", "list": "embedding", "codes": "codes (as categories)"}


def choose_roles(folder: Folder, rules: list[Rule]) -> Roles:
    """Return the columns of each role, as `Items.columns` describes them, and note them."""
    table, options = folder.items, folder.options
    text = options.text or (["text"] if "text" in table and not options.columns else [])
    has_images = "image" in table and not text and not options.columns
    roles: Roles = {"text": text}
    if folder.ready_made() is None and not has_images:
        looks = _looks(folder, text)
        roles = _roles_of(folder, looks, text)
        if looks:
            folder.notes += _describe(roles, looks)
    _add_tested(folder, roles, rules)
    roles["id"] = [folder.id_name] if folder.id_name else []
    return {role: names for role, names in roles.items() if names}


def batch_roles(folder: Folder, table: Table, fitted: Roles) -> Roles:
    """Return the roles of the fit, for a batch whose text or numbers may have other names."""
    options, roles = folder.options, dict(fitted)
    roles.pop("id", None)
    has_features = folder.ready_made() is not None
    if options.text:
        roles["text"] = options.text
    elif "text" in table and "text" in fitted:
        if not all(name in table for name in fitted["text"]):
            roles["text"] = ["text"]
    elif "text" in table and not roles and not options.columns:
        roles["text"] = ["text"]
    if options.columns and not set(fitted) & {*READERS, "list"}:
        roles["columns"] = options.columns
    if not roles and not has_features and "image" not in table:  # the fit named no column
        columns = _free_columns(folder, table, [])
        columns = [name for name in columns if not is_named_like_a_label(name, table)]
        is_list = len(columns) == 1 and look_of(table, columns[0]) == "lists"
        roles["list" if is_list else "columns"] = columns
    return roles


def _free_columns(folder: Folder, table: Table, text: list[str]) -> list[str]:
    taken = {name_key(name) for name in ["id", "split", *folder.label_columns, *text]}
    names = [name for name in table.frame.columns if name_key(name) not in taken]
    return [name for name in names if not INDEX_LIKE.fullmatch(name_key(name))]


def _looks(folder: Folder, text: list[str]) -> dict[str, str]:
    """Return what each column is that may be a feature, or why it is not."""
    table, options = folder.items, folder.options
    if options.columns:
        answers = {name_key(name) for name in folder.label_columns if name != folder.id_name}
        both = [name for name in options.columns if name_key(name) in answers]
        refuse(both, "columns", "votes, gold and truth cannot be features")
        return {name: _as_feature(table, name) for name in options.columns}
    looks = {name: look_of(table, name) for name in _free_columns(folder, table, text)}
    usable = {*READERS, "free text", "lists"}
    looks |= find_labels(folder, [name for name, look in looks.items() if look in usable])
    for name, look in looks.items():
        if look in READERS and look != "numbers" and table[name].nunique(dropna=False) == 1:
            looks[name] = "constant"
    if not text and len(looks) < WIDE:  # beside many numbers, the images are encoded already
        base = folder.path if folder.path.is_dir() else folder.path.parent
        paths = [name for name, look in looks.items() if look == "image files"]
        found = [name for name in paths if (base / str(table[name].dropna().iloc[0])).is_file()]
        remedy = (
            "To label the images, name that column image. Else name the features with columns=."
        )
        refuse(found, table.name, "columns hold the paths of images", remedy)
    has_more = text or folder.find("edges") or usable & set(looks.values())
    last_hope = [name for name, look in looks.items() if look in ("ids", "names")]
    if not has_more and len(last_hope) == 1:
        looks[last_hope[0]] = _as_feature(table, last_hope[0])
    return looks


def _as_feature(table: Table, name: str) -> str:
    """Return the role of a column that must be used, whatever it looks like."""
    look = look_of(table, name)
    if look in ("ids", "codes") and _holds_numbers(table, name):
        return "numbers"
    if look in ("ids", "codes", "image files"):
        return "categories"
    return "free text" if look == "names" else look


def _holds_numbers(table: Table, name: str) -> bool:
    return known_cells(table[name][read_numbers(table, name).isna()]).empty


def _roles_of(folder: Folder, looks: dict[str, str], text: list[str]) -> Roles:
    table, chosen = folder.items, folder.options.columns
    by_look: Roles = defaultdict(list)
    for name, look in looks.items():
        by_look[look].append(name)
    roles = {role: by_look[role] for role in READERS}
    found = by_look["free text"] if chosen or not text else []
    roles |= {"text": text + found, "found text": [] if text else found}
    lists = [name for name in by_look["lists"] if not text or _holds_fractions(table, name)]
    roles["list"] = lists

    if chosen or not (roles["text"] or lists):
        remedy = "Write them as 2024-01-31, or leave them out with columns=."
        what = "columns hold dates in which the day and the month cannot be told apart"
        refuse(by_look["ambiguous dates"], table.name, what, remedy)
        by_look["numbers"] += by_look["ambiguous numbers"]  # reading them names the cells
    only_numbers = not lists and not any(roles[role] for role in READERS if role != "numbers")
    is_embedding = chosen and len(roles["numbers"]) >= WIDE  # it takes the encoder's place
    if only_numbers and (is_embedding or not roles["text"]):
        roles["columns"], roles["numbers"] = roles["numbers"], []
    if text and not chosen:
        roles["optional"] = [name for role in READERS for name in roles[role]]
    used = {name for names in roles.values() for name in names}
    return roles | {"left out": [name for name in looks if name not in used]}


def _holds_fractions(table: Table, name: str) -> bool:
    """Tell an embedding from a list of token numbers or of votes."""
    return bool(np.any(np.asarray(as_list(table[name].dropna().iloc[0])) % 1))


def as_table_numbers(roles: Roles) -> Roles:
    """Return the roles with the "columns" read into the table, where they need not be float32."""
    plain, roles = roles["columns"], {**roles, "columns": []}
    roles["numbers"] = list(dict.fromkeys(plain + roles.get("numbers", [])))
    roles["only for rules"] = [
        name for name in roles.get("only for rules", []) if name not in plain
    ]
    return {role: names for role, names in roles.items() if names}


def _add_tested(folder: Folder, roles: Roles, rules: list[Rule]) -> None:
    """Add the columns that the rules test, and that are not in the items' table anyway."""
    table, tested = folder.items, {}
    for rule in rules:
        for column in [condition.column for condition in rule.conditions()]:
            if column is None:
                if not roles["text"]:
                    raise InputError(
                        f"rules need texts, or a column to test: {rule.name!r} has none"
                    )
            elif column not in table:
                raise InputError(f"rule {rule.name!r}: {table.name} has no column {column!r}")
            elif name_key(column) == name_key(folder.options.truth or ""):
                raise InputError(f"rule {rule.name!r} tests the truth, which may only score")
            else:
                tested[name_key(column)] = str(table[column].name)
    typed = {name_key(name) for role in READERS for name in roles.get(role, [])}
    for key, name in tested.items():
        if key not in typed:
            look = look_of(table, name)
            if look == "ambiguous dates":
                raise InputError(f"{table.name}: write the dates of column {name!r} as 2024-01-31")
            roles.setdefault(look if look in READERS else "categories", []).append(name)
            roles.setdefault("only for rules", []).append(name)
    roles["optional"] = [name for name in roles.get("optional", []) if name_key(name) not in tested]


def _describe(roles: Roles, looks: dict[str, str]) -> list[str]:
    used = [
        f"{IN_THE_SUMMARY.get(role, role)}: {_listed(roles[role])}"
        for role in ("text", "list", "columns", *READERS)
        if roles.get(role)
    ]
    notes = [f"Columns read as {'; '.join(used)}."] if used else []
    reasons = defaultdict(list)
    for name in roles["left out"]:
        reasons[looks[name]].append(name)
    if reasons:
        parts = [f"{_listed(names)} ({reason})" for reason, names in reasons.items()]
        notes.append(f"Columns left out: {'; '.join(parts)}.")
    return notes


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    return ", ".join(names[:LISTED]) + more
