"""A small Kubernetes client that shares no code with the product, and starts in milliseconds."""

import http.client
import json
import ssl
import threading


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status


class Api:
    def __init__(self, port, token, certificate):
        self.port = port
        self.token = token
        self.context = ssl.create_default_context(cafile=certificate)
        self.local = threading.local()

    def connect(self, timeout=120):
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=self.context, timeout=timeout)

    def request(self, method, path, body=None, content_type="application/json"):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type, "User-Agent": "lab"}
        payload = None if body is None else json.dumps(body)
        while True:
            kept = getattr(self.local, "connection", None)
            connection, self.local.connection = kept or self.connect(), None
            try:
                connection.request(method, path, payload, headers)
                response = connection.getresponse()
                text = response.read().decode()
                break
            except (OSError, http.client.HTTPException) as error:
                connection.close()
                if not kept:  # A kept connection may simply have been closed by the server.
                    raise ApiError(0, error) from error
        self.local.connection = connection
        answer = json.loads(text) if "json" in response.getheader("Content-Type", "") else text
        if response.status >= 400:
            raise ApiError(response.status, answer.get("message") if isinstance(answer, dict) else answer)
        return answer

    def optional(self, method, path, body=None):
        try:
            return self.request(method, path, body)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def get(self, path):
        return self.optional("GET", path)

    def items(self, path):
        return (self.get(path) or {}).get("items", [])

    def post(self, path, body):
        return self.request("POST", path, body)

    def patch(self, path, body):
        return self.request("PATCH", path, body, "application/merge-patch+json")

    def apply(self, path, body):
        body = {"metadata": {"name": path.rpartition("/")[2]}, **body}
        return self.request("PATCH", f"{path}?fieldManager=lab&force=true", body, "application/apply-patch+yaml")

    def delete(self, path, **options):
        return self.optional("DELETE", path, {"propagationPolicy": "Background", **options})

    def watch(self, path, version):
        """Yield events until the server ends the watch."""
        connection = self.connect(timeout=None)
        try:
            url = f"{path}?watch=true&resourceVersion={version}"
            connection.request("GET", url, headers={"Authorization": f"Bearer {self.token}"})
            response = connection.getresponse()
            if response.status != 200:
                raise ApiError(response.status, f"cannot watch {path}")
            for line in response:
                yield json.loads(line)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise ApiError(0, error) from error
        finally:
            connection.close()
