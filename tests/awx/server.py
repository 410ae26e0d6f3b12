"""A stand-in for as much of AWX's REST API as the awx.awx modules use to load the collection's objects."""

import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import jsonschema

from tests.awx import rules
from tests.compat.package import TOOLS, outside, run
from tests.lab import PROJECT

API = "/api/v2"
REQUIRED = {
    "accel_awx_inventory": "Fleet",
    "accel_awx_project_url": "https://git.example.com/fleet.git",
    "accel_awx_image": "registry.example.com/fleet-ee:1",
}


class Awx:
    """It starts with the organization Default and the inventory Fleet."""

    def __init__(self):
        self.objects, self.links, self.surveys, self.writes = {}, {}, {}, []
        self.token = secrets.token_hex(8)
        organization = self.add("organizations", name="Default")
        self.add("inventories", name="Fleet", organization=organization["id"])
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.awx = self
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def load(self, **variables):
        """Run the collection's playbook against this server."""
        address = f"http://127.0.0.1:{self._server.server_port}"
        command = [TOOLS / "ansible-playbook", "playbooks/awx.yml", "-e", json.dumps(REQUIRED | variables)]
        return run(command, PROJECT, outside(CONTROLLER_HOST=address, CONTROLLER_OAUTH_TOKEN=self.token))

    def add(self, kind, /, **fields):
        number = len(self.objects) + 1
        url = f"{API}/{kind}/{number}/"
        own = {
            "id": number,
            "url": url,
            "type": kind.removesuffix("s"),
            "related": {"survey_spec": f"{url}survey_spec/"},
        }
        self.objects[number] = {"scm_revision": "", "summary_fields": {}, **fields, **own}
        return self.objects[number]

    def find(self, kind, /, **fields):
        kind = "job_templates" if kind == "unified_job_templates" else kind
        return [
            item
            for item in self.objects.values()
            if item["url"].startswith(f"{API}/{kind}/")
            and all(str(item.get(key)) == str(value) for key, value in fields.items())
        ]

    def one(self, kind, name):
        (found,) = self.find(kind, name=name)
        return found

    def linked(self, item, relation):
        return [self.objects[number] for number in self.links.get((item["id"], relation), [])]

    def steps(self, workflow):
        """The templates of a workflow that is one chain, in their order."""
        nodes = self.find("workflow_job_template_nodes", workflow_job_template=workflow["id"])
        followers = [follower for node in nodes for follower in self.linked(node, "success_nodes")]
        following = [node for node in nodes if node not in followers]
        while following:
            (node,) = following
            yield self.objects[node["unified_job_template"]]
            following = self.linked(node, "success_nodes")

    def answer(self, method, path, query, body):
        kind, number, relation = [*path.removeprefix(API).strip("/").split("/"), None, None][:3]
        if method != "GET":
            self.writes.append((method, path))
        if number is None:
            if method == "GET":
                return 200, _page(self.find(kind, **query))
            rules.check(kind, body)
            return 201, self.add(kind, **body)
        item = self.objects[int(number)]
        if relation is None:
            if method == "PATCH":
                rules.check(kind, item | body)
                item.update(body)
            return 200, item
        if relation == "survey_spec":
            if method == "POST":
                rules.check("survey", body)
                self.surveys[item["id"]] = body
            return 200, self.surveys.get(item["id"], {})
        if relation == "create_approval_template":
            approval = self.add("workflow_approval_templates", **body)
            item["unified_job_template"], item["related"]["unified_job_template"] = approval["id"], approval["url"]
            return 201, approval
        if kind == "workflow_approval_templates":
            return 404, {}
        if method == "GET":
            return 200, _page(self.linked(item, relation))
        links = self.links.setdefault((item["id"], relation), [])
        (links.remove if body.get("disassociate") else links.append)(body["id"])
        return 204, None


def _page(results):
    return {"count": len(results), "next": None, "results": results}


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        awx, url = self.server.awx, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "null")
        status, answer = 401, {}
        if self.headers.get("Authorization") == f"Bearer {awx.token}":
            try:
                status, answer = awx.answer(self.command, url.path, dict(parse_qsl(url.query)), body)
            except jsonschema.ValidationError as error:
                status, answer = 400, {"error": error.message}
        content = b"" if answer is None else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = serve

    def log_message(self, *arguments):
        pass
