"""Gives each question to another program, whose model calls are capped and recorded."""

import asyncio
import functools

from proctor.plugin import Eval, open_gateway, read_rows


class OwnAgent(Eval):
    def tasks(self, path):
        for row in read_rows(path):
            yield row["id"], row["question"], row["answer"]

    async def solve(self, problem, ctx):
        return await ctx.step("agent", functools.partial(run_agent, problem, ctx))

    async def grade(self, result, answer, ctx):
        return str(answer) in result


async def run_agent(problem, ctx):
    async with open_gateway(ctx, "calls") as address:
        agent = await asyncio.create_subprocess_exec(
            "./my-agent", problem, env=address.environment, stdout=asyncio.subprocess.PIPE
        )
        try:
            return (await agent.stdout.read()).decode()
        finally:
            if agent.returncode is None:
                agent.kill()
            await agent.wait()
