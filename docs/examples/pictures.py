"""Questions about pictures. The table's `image` column has a path from its own folder."""

from proctor.plugin import Eval, Message, as_image, read_rows


class Pictures(Eval):
    def tasks(self, path):
        for row in read_rows(path):
            image = as_image(row["image"], folder=path.parent)
            message = Message(role="user", content=row["question"], images=[image])
            yield row["id"], message, row["answer"]

    async def solve(self, problem, ctx):
        reply = await ctx.ask("answer", [problem])
        return reply.text.strip()

    async def grade(self, result, answer, ctx):
        return result == answer
