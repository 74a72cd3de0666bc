"""The Gemini API's batches."""

from collections.abc import Mapping
from functools import partial

from google.genai import types

from proctor.core.files import Json
from proctor.providers.gemini import Gemini, as_json
from proctor.providers.jobs import EVERY_ITEM, Jobs, MissingResults, Results

ENDED = {"SUCCEEDED", "PARTIALLY_SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED"}
# HTTP statuses for the gRPC codes that a batch item's error has.
STATUSES = {3: 400, 5: 404, 7: 403, 9: 400, 16: 401}


class Batches(Jobs[Gemini]):
    operation = "batches.create"
    max_items = 100_000
    max_bytes = 18_000_000

    async def create(self, payloads: Mapping[str, Json], tag: str) -> str:
        requests = [
            types.InlinedRequest(contents=p["contents"], config=p["config"], metadata={"key": item})
            for item, p in payloads.items()
        ]

        async def send() -> Json:
            job = await self.wire.client.aio.batches.create(
                model=self.wire.config.model_name, src=requests, config={"display_name": tag}
            )
            return {"id": job.name or None}

        return await self.start(send)

    async def find(self, tag: str, size: int, since: float) -> list[str]:
        config = types.ListBatchJobsConfig(page_size=100)
        while True:
            listing = partial(self.wire.client.aio.batches.list, config=config)
            pager = await self.call("batches.list", listing)
            ours = [job.name for job in pager.page if job.name and job.display_name == tag]
            if ours or not (token := pager.config.get("page_token")):
                return ours
            config = types.ListBatchJobsConfig(page_size=100, page_token=token)

    async def poll(self, job: str) -> Results | None:
        return await self.call("batches.get", self._results, job)

    async def _results(self, job: str) -> Results | None:
        batch = await self.wire.client.aio.batches.get(name=job)
        state = batch.state.value.partition("_STATE_")[2] if batch.state else None
        if not state or state not in ENDED:
            return None
        results: Results = {}
        for item in (batch.dest and batch.dest.inlined_responses) or ():
            key = (item.metadata or {}).get("key", "")
            if item.response:
                results[key] = {"status": 200, "body": as_json(item.response)}
            elif item.error:
                body = {"error": item.error.model_dump(exclude_none=True)}
                results[key] = {"status": STATUSES.get(item.error.code or 0, 500), "body": body}
        if "" in results or ("SUCCEEDED" in state and not results):
            raise MissingResults("The batch has ended, but its results are missing or have no keys")
        if state != "SUCCEEDED":
            error = {"message": f"{job} ended as {state}"}
            results[EVERY_ITEM] = {"status": 500, "body": {"error": error}}
        return results

    async def delete(self, job: str) -> None:
        await self.call("batches.delete", partial(self.wire.client.aio.batches.delete, name=job))
