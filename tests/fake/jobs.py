"""The fake's background responses and batches, in each vendor's words."""

import json
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from tests.fake.formats import Chat, Gemini, Messages, Responses

GEMINI_CODES = {400: 3, 403: 7, 500: 13}


@dataclass
class Job:
    id: str
    items: dict
    """What the script made of each item, by its id. The fault "expired" has no reply."""
    request: dict
    created: float
    deleted: bool = False

    @property
    def answered(self):
        return sum(seen.answered for seen in self.items.values())


class JobRoutes:
    """Mixed into the fake. Jobs run until `jobs_end` is set."""

    def init_jobs(self):
        self.jobs, self.files, self.calls = {}, {}, []
        self.jobs_end = True
        self.control = lambda route: None
        """May return an Act for a route: an error, or the fault "drop" after it has had effect."""
        self.on_delete = lambda: None

    async def handle_job(self, exchange):
        path = exchange.path.partition("?")[0]
        if path.endswith("/responses") and not json.loads(exchange.content).get("background"):
            return False
        for method, pattern, route in ROUTES:
            if exchange.method == method and (match := re.search(pattern + "$", path)):
                self.calls.append((exchange.at, route))
                act = self.control(route)
                if act and act.body is not None:
                    exchange.respond(act.body, act.status, act.headers)
                    return True
                try:
                    body = getattr(self, route)(exchange, *match.groups())
                except KeyError as error:
                    exchange.respond({"error": {"message": f"Not found: {error}"}}, 404)
                    return True
                if act is None:
                    exchange.respond(body)
                elif act.fault == "hang":
                    await exchange.hang()
                else:
                    exchange.drop()
                return True
        return False

    def count(self, word):
        return sum(word in route for _, route in self.calls)

    def _create(self, exchange, wire, bodies, request):
        items = {key: self.see(exchange, wire, body) for key, body in bodies.items()}
        for seen in items.values():
            seen.answered = seen.act.status == 200 and not seen.act.fault
        job = Job(f"job{len(self.jobs)}", items, request, time.time())
        self.jobs[job.id] = job
        return job

    def _job(self, job_id):
        return self.jobs[None if self.jobs[job_id].deleted else job_id]

    def delete(self, exchange, job_id):
        self.on_delete()
        self._job(job_id).deleted = True
        return {"id": job_id}

    def create_response(self, exchange):
        body = json.loads(exchange.content)
        for item in body["input"]:
            if item.get("type") == "reasoning" and "encrypted_content" not in item:
                job = self.jobs.get(item["id"].removeprefix("rs_"))
                if not job or job.deleted:
                    raise KeyError(f"Item with id '{item['id']}' not found.")
        return {"id": self._create(exchange, Responses(), {"": body}, body).id, "status": "queued"}

    def poll_response(self, exchange, job_id):
        act = self._job(job_id).items[""].act
        if not self.jobs_end:
            return {"id": job_id, "status": "in_progress"}
        if act.fault:
            return Responses().error(stream=False)
        body = Responses().body(act) | {"background": True}
        if body["output"][0].pop("encrypted_content", None):  # A poll never has it.
            body["output"][0]["id"] = f"rs_{job_id}"
        return body

    def upload(self, exchange):
        file_id = f"file{len(self.calls)}"
        self.files[file_id] = [x for x in exchange.content.splitlines() if b'"custom_id"' in x]
        return {"id": file_id}

    def download(self, exchange, file_id):
        return b"\n".join(self.files[file_id])

    def delete_file(self, exchange, file_id):
        self.on_delete()
        self.files.pop(file_id)
        return {"id": file_id, "deleted": True}

    def create_openai(self, exchange):
        request = json.loads(exchange.content)
        wire = {"/v1/chat/completions": Chat, "/v1/responses": Responses}[request["endpoint"]]()
        lines = map(json.loads, self.files[request["input_file_id"]])
        job = self._create(exchange, wire, {x["custom_id"]: x["body"] for x in lines}, request)
        for key, seen in reversed(job.items.items()):
            response = {
                "status_code": seen.act.status,
                "body": seen.act.body or wire.body(seen.act),
            }
            line = {"response": response, "error": None}
            if seen.act.fault:
                line = {"response": None, "error": {"code": "batch_expired", "message": "Too late"}}
            file = self.files.setdefault(job.id + ("out" if seen.answered else "err"), [])
            file.append(json.dumps({"custom_id": key, **line}).encode())
        return self.poll_openai(exchange, job.id)

    def poll_openai(self, exchange, job_id):
        job = self._job(job_id)
        batch = {"id": job_id, "status": "in_progress", "created_at": job.created, **job.request}
        names = {"output_file_id": f"{job_id}out", "error_file_id": f"{job_id}err"}
        ended = {"status": "completed"} | {k: v for k, v in names.items() if v in self.files}
        ended["request_counts"] = {"completed": job.answered, "total": len(job.items)}
        return batch | (ended if self.jobs_end else {})

    def list_openai(self, exchange):
        kept = [job.id for job in reversed(self.jobs.values()) if not job.deleted]
        return {
            "data": [self.poll_openai(exchange, i) for i in kept],
            "has_more": False,
        }

    def create_anthropic(self, exchange):
        request = json.loads(exchange.content)
        bodies = {item["custom_id"]: item["params"] for item in request["requests"]}
        return self.poll_anthropic(exchange, self._create(exchange, Messages(), bodies, request).id)

    def poll_anthropic(self, exchange, job_id):
        job = self._job(job_id)
        succeeded = job.answered if self.jobs_end else 0
        rest = "errored" if self.jobs_end else "processing"
        return {
            "id": job_id,
            "processing_status": "ended" if self.jobs_end else "in_progress",
            "created_at": datetime.fromtimestamp(job.created, UTC).isoformat(),
            "request_counts": {"succeeded": succeeded, rest: len(job.items) - succeeded},
        }

    def list_anthropic(self, exchange):
        kept = [job.id for job in reversed(self.jobs.values()) if not job.deleted]
        return {"data": [self.poll_anthropic(exchange, i) for i in kept], "has_more": False}

    def download_anthropic(self, exchange, job_id):
        def result(act):
            if act.status == 200:
                succeeded = {"type": "succeeded", "message": Messages().body(act)}
                return {"type": "expired"} if act.fault else succeeded
            kind = "invalid_request_error" if act.status == 400 else "api_error"
            return {"type": "errored", "error": {"error": act.body["error"] | {"type": kind}}}

        items = reversed(self._job(job_id).items.items())
        lines = [json.dumps({"custom_id": key, "result": result(seen.act)}) for key, seen in items]
        return "\n".join(lines).encode()

    def create_gemini(self, exchange):
        request = json.loads(exchange.content)["batch"]
        listed = request["inputConfig"]["requests"]["requests"]
        bodies = {item["metadata"]["key"]: item["request"] for item in listed}
        return self.poll_gemini(exchange, self._create(exchange, Gemini(), bodies, request).id)

    def poll_gemini(self, exchange, job_id):
        def result(act):
            if act.status == 200:
                return {"response": Gemini().body(act)}
            return {
                "error": {"code": GEMINI_CODES[act.status], "message": act.body["error"]["message"]}
            }

        job = self._job(job_id)
        metadata = {"displayName": job.request["displayName"], "state": "BATCH_STATE_RUNNING"}
        if self.jobs_end:
            items = [(key, seen.act) for key, seen in job.items.items() if not seen.act.fault]
            inlined = [{"metadata": {"key": key}, **result(act)} for key, act in items]
            output = {"inlinedResponses": {"inlinedResponses": inlined}}
            succeeded = {"state": "BATCH_STATE_SUCCEEDED", "output": output}
            metadata |= succeeded if items else {"state": "BATCH_STATE_EXPIRED"}
        return {"name": f"batches/{job_id}", "metadata": metadata}

    def list_gemini(self, exchange):
        kept = [job.id for job in self.jobs.values() if not job.deleted]
        return {"operations": [self.poll_gemini(exchange, job_id) for job_id in kept]}


ROUTES = [
    ("POST", "/responses", "create_response"),
    ("GET", r"/responses/(\w+)", "poll_response"),
    ("POST", "/v1/messages/batches", "create_anthropic"),
    ("GET", "/v1/messages/batches", "list_anthropic"),
    ("GET", r"/v1/messages/batches/(\w+)", "poll_anthropic"),
    ("GET", r"/v1/messages/batches/(\w+)/results", "download_anthropic"),
    ("POST", ":batchGenerateContent", "create_gemini"),
    ("GET", "/v1beta/batches", "list_gemini"),
    ("GET", r"/v1beta/batches/(\w+)", "poll_gemini"),
    ("POST", "/files", "upload"),
    ("GET", r"/files/(\w+)/content", "download"),
    ("DELETE", r"/files/(\w+)", "delete_file"),
    ("POST", "/batches", "create_openai"),
    ("GET", "/batches", "list_openai"),
    ("GET", r"/batches/(\w+)", "poll_openai"),
    ("DELETE", r"/(\w+)", "delete"),
]
