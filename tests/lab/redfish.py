"""A stand-in for the Redfish composition service of a chassis of GPUs, on loopback."""

import hashlib
import json
import secrets
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from .cluster.control_plane import write_certificate

ROOT = "/redfish/v1"
BLOCKS = f"{ROOT}/CompositionService/ResourceBlocks"
SESSIONS = f"{ROOT}/SessionService/Sessions"
ZONE = f"{ROOT}/CompositionService/ResourceZones/1"
PAGE = 2
USERNAME = "composer"


class Fault(Exception):
    """An error answer. Raised by a hook, it fails the request or its task."""

    def __init__(self, status, message):
        super().__init__(message)
        self.status = status

    @property
    def body(self):
        info = {"MessageId": "Base.1.0.GeneralError", "Message": str(self)}
        return {"error": {"code": info["MessageId"], "message": "See ExtendedInfo.", "@Message.ExtendedInfo": [info]}}


def link(uri):
    return {"@odata.id": uri}


def resource(uri, kind, **fields):
    name = uri.rpartition("/")[2]
    return {**link(uri), "@odata.type": f"#{kind}.{kind.partition('.')[0]}", "Id": name, "Name": name, **fields}


def etag(body):
    return f'W/"{hashlib.sha256(json.dumps(body).encode()).hexdigest()[:12]}"'


class Chassis:
    """`systems` is {Id: UUID} and `gpus` is {UUID: system Id or None}, a block each. `mockup` serves a folder instead.

    `plug(verb, gpu, system)` carries out Add or Remove on the machine, inside the task.
    `hooks[(method, end of the path)]` is called once, before such a request is answered.
    """

    def __init__(self, folder, systems=None, gpus=None, plug=None, mockup=None):
        self.systems, self.gpus, self.mockup = systems or {}, dict(gpus or {}), mockup
        self.plug = plug or (lambda verb, gpu, system: None)
        self.password = secrets.token_hex(8)
        self.sessions, self.tasks, self.hooks, self.composing, self.reserved = {}, [], {}, set(), set()
        self.exchanges = []  # (method, path, request body, status, answer)
        self.lock = threading.RLock()
        write_certificate(folder)
        self.ca_file = folder / "server.crt"
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.ca_file, folder / "server.key")
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.server.chassis = self
        self.server.handle_error = lambda *_: None  # A client may be killed.
        self.url = f"https://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def variables(self):
        access = {"url": self.url, "username": USERNAME, "password": self.password, "ca_file": str(self.ca_file)}
        return {f"gpu_fabric_{key}": value for key, value in access.items()}

    def actions(self):
        """The verbs of the accepted requests, in order."""
        accepted = (path for method, path, _, status, _ in self.exchanges if (method, status) == ("POST", 202))
        return [path.rpartition(".")[2].removesuffix("ResourceBlock") for path in accepted]

    def block_uri(self, gpu):
        return f"{BLOCKS}/Gpu{list(self.gpus).index(gpu)}"

    def tree(self):
        ok = {"State": "Enabled", "Health": "OK"}
        found = [
            resource(
                ROOT,
                "ServiceRoot.v1_20_0",
                Systems=link(f"{ROOT}/Systems"),
                CompositionService=link(f"{ROOT}/CompositionService"),
                Links={"Sessions": link(SESSIONS)},
            ),
            resource(f"{ROOT}/CompositionService", "CompositionService.v1_2_3", ResourceBlocks=link(BLOCKS)),
            resource(ZONE, "Zone.v1_6_3", Links={"ResourceBlocks": [link(self.block_uri(gpu)) for gpu in self.gpus]}),
            {**link(BLOCKS), "Members": [link(self.block_uri(gpu)) for gpu in self.gpus]},
            {**link(f"{ROOT}/Systems"), "Members": [link(f"{ROOT}/Systems/{name}") for name in self.systems]},
        ]
        for gpu, system in self.gpus.items():
            uri = self.block_uri(gpu)
            state = "Composing" if gpu in self.composing else "Composed" if system else "Unused"
            card = {"ProcessorType": "GPU", "Model": "NVIDIA H100 PCIe", "UUID": gpu.upper(), "Status": ok}
            found += [
                resource(f"{uri}/Processors/GPU", "Processor.v1_22_0", **card),
                resource(
                    uri,
                    "ResourceBlock.v1_4_3",
                    ResourceBlockType=["Processor"],
                    Status=ok,
                    CompositionStatus={"CompositionState": state, "Reserved": gpu in self.reserved},
                    Processors=[link(f"{uri}/Processors/GPU")],
                    Links={"ComputerSystems": [link(f"{ROOT}/Systems/{system}")] * bool(system), "Zones": [link(ZONE)]},
                ),
            ]
        for name, uuid in self.systems.items():
            uri = f"{ROOT}/Systems/{name}"
            # Not at the usual path: a client must read the target.
            actions = {
                f"#ComputerSystem.{verb}ResourceBlock": {"target": f"{uri}/Do/ComputerSystem.{verb}ResourceBlock"}
                for verb in ("Add", "Remove")
            }
            held = [link(self.block_uri(gpu)) for gpu, system in self.gpus.items() if system == name]
            fields = {"SystemType": "Composed", "UUID": uuid, "Links": {"ResourceBlocks": held}, "Actions": actions}
            found.append(resource(uri, "ComputerSystem.v1_27_0", **fields))
        return {one["@odata.id"]: one for one in found}

    def answer(self, method, url, token, body):
        """Status, body and headers."""
        path, query = urlsplit(url).path.rstrip("/"), parse_qs(urlsplit(url).query)
        for key in [key for key in self.hooks if key[0] == method and path.endswith(key[1])]:
            self.hooks.pop(key)()
        with self.lock:
            if (method, path) == ("POST", SESSIONS):
                return self._log_in(body)
            if token not in self.sessions and path != ROOT:
                raise Fault(401, "There is no valid session.")
            if method == "DELETE" and path == self.sessions[token]:
                del self.sessions[token]
                return 204, None, {}
            if method == "GET" and path.startswith(f"{ROOT}/TaskService/TaskMonitors/"):
                return self._monitor(int(path.rpartition("/")[2]))
            if method == "GET":
                return self._read(path, int(query.get("$skip", [0])[0]))
            if method == "POST" and "/Do/ComputerSystem." in path:
                return self._act(path, body)
            raise Fault(405, f"{method} is not allowed here.")

    def _log_in(self, body):
        if (body.get("UserName"), body.get("Password")) != (USERNAME, self.password):
            raise Fault(401, "The credentials are wrong.")
        token, uri = secrets.token_hex(16), f"{SESSIONS}/{secrets.token_hex(4)}"
        self.sessions[token] = uri
        return 201, resource(uri, "Session.v1_7_0"), {"X-Auth-Token": token, "Location": uri}

    def _read(self, path, skip):
        file = self.mockup and self.mockup / path.removeprefix(ROOT).lstrip("/") / "index.json"
        body = (json.loads(file.read_text()) if file.exists() else None) if file else self.tree().get(path)
        if body is None:
            raise Fault(404, f"{path} does not exist.")
        if "Members" in body:
            members = body["Members"]
            more = {"Members@odata.nextLink": f"{path}?$skip={skip + PAGE}"} if skip + PAGE < len(members) else {}
            body = {"Members@odata.count": len(members), **body, "Members": members[skip : skip + PAGE], **more}
        return 200, body, {"ETag": etag(body)}

    def _act(self, path, body):
        tree, system_uri = self.tree(), path.partition("/Do/")[0]
        verb, system = path.rpartition(".")[2].removesuffix("ResourceBlock"), system_uri.rpartition("/")[2]
        block_uri = body.get("ResourceBlock", {}).get("@odata.id")
        gpu = next((gpu for gpu in self.gpus if self.block_uri(gpu) == block_uri), None)
        if gpu is None:
            raise Fault(400, "ResourceBlock names no block.")
        if (body.get("ResourceBlockETag"), body.get("ComputerSystemETag")) != (
            etag(tree[block_uri]),
            etag(tree[system_uri]),
        ):
            raise Fault(428, "An ETag is missing or stale.")
        if gpu in self.composing or self.gpus[gpu] != (None if verb == "Add" else system):
            raise Fault(409, "The block is not in a state for that.")
        self.composing.add(gpu)
        task = {"fault": None, "polled": False}
        task["thread"] = threading.Thread(target=self._carry_out, args=(task, verb, gpu, system), daemon=True)
        task["thread"].start()
        self.tasks.append(task)
        return self._monitor(len(self.tasks) - 1)

    def _carry_out(self, task, verb, gpu, system):
        try:
            self.plug(verb, gpu, system)
            self.gpus[gpu] = system if verb == "Add" else None
        except Fault as fault:
            task["fault"] = fault
        finally:
            self.composing.discard(gpu)

    def _monitor(self, index):
        task = self.tasks[index]
        if task["thread"].is_alive() or not task["polled"]:
            task["polled"] = True
            headers = {"Location": f"{self.url}{ROOT}/TaskService/TaskMonitors/{index}", "Retry-After": "1"}
            return 202, resource(f"{ROOT}/TaskService/Tasks/{index}", "Task.v1_7_0", TaskState="Running"), headers
        if task["fault"]:
            raise task["fault"]
        return 204, None, {}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        chassis = self.server.chassis
        asked = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        try:
            status, body, headers = chassis.answer(self.command, self.path, self.headers.get("X-Auth-Token"), asked)
        except Fault as fault:
            status, body, headers = fault.status, fault.body, {"Retry-After": "1"} if fault.status == 503 else {}
        chassis.exchanges.append((self.command, self.path, asked, status, body))
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for key, value in {**headers, "Content-Type": "application/json", "Content-Length": len(data)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass
