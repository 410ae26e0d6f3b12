"""What AWX's API refuses and the modules' argument specs let through, as read from AWX's source of October 2024."""

import re
from types import SimpleNamespace

import jinja2
import jsonschema

from tests.lab import PROJECT

TEXT, FLAG = {"type": "string"}, {"type": "boolean"}
NAME = r"^(?!ANSIBLE_|tower$)[A-Za-z_]\w*$"
PLAYBOOK = re.compile(r"^\s*-?\s*(hosts|(ansible\.builtin\.)?import_playbook):", re.MULTILINE)


def closed(needed=(), /, **properties):
    return {"type": "object", "properties": properties, "required": list(needed), "additionalProperties": False}


def many(item):
    return {"type": "array", "items": item, "minItems": 1}


QUESTION = closed(
    ("type", "question_name", "variable", "required"),
    type={"enum": ["text", "textarea", "password", "multiplechoice"]},
    **dict.fromkeys(("question_name", "question_description", "variable", "default"), TEXT),
    min={"type": "integer"},
    max={"type": "integer"},
    required=FLAG,
    choices=many(TEXT),
)
FIELD = closed(("id", "label"), id={"pattern": NAME}, label=TEXT, type={"const": "string"}, secret=FLAG, multiline=FLAG)
NAMED = {"type": "object", "propertyNames": {"pattern": NAME}, "additionalProperties": TEXT}
SCHEMAS = {
    "survey": closed(("name", "description", "spec"), name=TEXT, description=TEXT, spec=many(QUESTION)),
    "credential_types": closed(
        name=TEXT,
        description=TEXT,
        kind={"enum": ["cloud", "net"]},
        inputs=closed(fields=many(FIELD), required=many(TEXT)),
        injectors=closed(file=closed(template=TEXT), env=NAMED, extra_vars=NAMED),
    )
    | {"additionalProperties": True},
    "schedules": {"properties": {"rrule": {"pattern": r"^DTSTART(;[^:]+)?:\d+T\d+Z? RRULE:\S*INTERVAL="}}},
    "workflow_job_templates": {"properties": {"survey_enabled": FLAG}},
}


def check(kind, item):
    jsonschema.validate(item, SCHEMAS.get(kind, {}))
    if kind == "survey":
        _insist(len({question["variable"] for question in item["spec"]}) == len(item["spec"]), "a variable is repeated")
        for question in item["spec"]:
            _insist(("choices" in question) == (question["type"] == "multiplechoice"), "choices are missing or stray")
            _insist("default" not in question or accepts(question, question["default"]), "a default is no answer")
    elif kind == "credential_types":
        known = {field["id"]: "" for field in item["inputs"]["fields"]}
        known |= {"tower": SimpleNamespace(filename="")} if "file" in item["injectors"] else {}
        for template in (text for injector in item["injectors"].values() for text in injector.values()):
            try:
                jinja2.Template(template, undefined=jinja2.StrictUndefined).render(known)
            except jinja2.TemplateError as error:
                raise jsonschema.ValidationError(str(error)) from error
    elif kind == "job_templates":
        playbook = PROJECT / item["playbook"]
        _insist(playbook.is_file() and PLAYBOOK.search(playbook.read_text()), "the project has no such playbook")


def accepts(question, answer):
    if "choices" in question:
        return answer in question["choices"]
    return isinstance(answer, str) and question.get("min", 0) <= len(answer) <= question.get("max", len(answer))


def _insist(condition, complaint):
    if not condition:
        raise jsonschema.ValidationError(complaint)
