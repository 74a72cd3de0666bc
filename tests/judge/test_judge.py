import asyncio
import threading

from proctor.config.settings import Judging
from proctor.core.cases import JudgeFault, Program
from proctor.core.errors import ProctorError
from proctor.judge import judge as module


def test_a_slow_start_leaves_threads_for_other_work(monkeypatch):
    synced = threading.Event()

    def unreachable(settings):
        synced.wait()
        raise ProctorError("No scheduler.")

    async def main():
        judge = module.Judge(Judging())
        calls = [judge.judge(Program(source=""), []) for _ in range(40)]
        faults = asyncio.gather(*calls, return_exceptions=True)
        await asyncio.sleep(0)
        try:
            await asyncio.wait_for(asyncio.to_thread(synced.set), 5)
        finally:
            synced.set()
        assert all(isinstance(fault, JudgeFault) for fault in await faults)

    monkeypatch.setattr(module, "_workers", unreachable)
    asyncio.run(main())
