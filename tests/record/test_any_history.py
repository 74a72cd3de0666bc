"""Any history of edits, kills and updates ends as a fresh run does, and pays for nothing twice."""

import itertools
import json
import random
from collections import Counter

import pytest

from tests.fake import Act
from tests.record.quiz import Quiz, cost_of, pupil, row
from tests.support import PRICE

SEEDS = 8
STEPS = 14
ROLE = ("--role", "grader=fake")
SOLVE = """
    turns = [Message(role="user", content="{opening} " + problem)]
    reply = await ctx.ask("first", turns)
    turns += [reply.as_message(), Message(role="user", content="{doubt}")]
    reply = await ctx.ask("second", turns)
    return reply.text.split()[{word}]
"""
CHOICES = {
    "opening": ["Think.", "Guess.", "Be brief."],
    "doubt": ["Sure?", "Guess again."],
    "word": [-1, 2],
    "grade": [
        "return result == answer",
        'return await ctx.step("check", lambda: result != answer)',
        'reply = await ctx.ask("mark", f"Mark {result} {answer}", model="grader")\n'
        'return reply.text == "right"',
    ],
}


def model(seen):
    if not seen.prompt.startswith("Mark"):
        return pupil(seen)
    _, result, answer = seen.prompt.split()
    return Act("right" if result == answer else "wrong")


def request_of(seen):
    return json.dumps(seen.body["messages"])


class History:
    def __init__(self, work, seed):
        self.quiz = Quiz(work)
        self.work = work
        self.fake = work.fake
        self.fake.script = model
        self.dice = random.Random(seed)
        self.code = {name: self.dice.choice(values) for name, values in CHOICES.items()}
        # Each task's numbers lie in a hundred of their own, so a request shows whose it is.
        self.rows = {number: row(number) for number in (100, 200, 300)}
        self.deletions = Counter()
        self.steps = []
        self.write()

    def write(self):
        self.quiz.write(SOLVE.format(**self.code), self.code["grade"])
        self.quiz.set_rows(self.rows.values())

    def step(self):
        edits = [self.edit_code, self.edit_code, self.edit_question, self.edit_answer]
        removals = [self.add_or_delete_row, self.delete_submission, self.delete_index]
        runs = [self.resume, self.update, self.update, self.stop, self.kill, self.score]
        action = self.dice.choice(edits + removals + runs)
        self.steps.append((action.__name__, action()))
        self.write()

    def edit_code(self):
        name = self.dice.choice([*CHOICES])
        self.code[name] = self.dice.choice([v for v in CHOICES[name] if v != self.code[name]])
        return name, self.code[name]

    def edit_question(self):
        number = self.dice.choice([*self.rows])
        self.rows[number]["question"] = row(number + self.dice.randrange(3))["question"]
        return dict(self.rows[number])

    def edit_answer(self):
        number = self.dice.choice([*self.rows])
        self.rows[number]["answer"] = row(number + self.dice.randrange(3))["answer"]
        return dict(self.rows[number])

    def add_or_delete_row(self):
        number = self.dice.choice([200, 300, 400])
        if not self.rows.pop(number, None):
            self.rows[number] = row(number)
        return [*self.rows]

    def delete_submission(self):
        number = self.dice.choice([*self.rows])
        path = self.work.out / f"q{number}.json"
        if path.exists():
            path.unlink()
            self.deletions[number] += 1
        return number

    def delete_index(self):
        (self.work.out / ".proctor/index.jsonl").unlink(missing_ok=True)

    def resume(self):
        result = self.quiz.run(*ROLE)
        assert result.code == 0 or "--update" in result.err, (result.err, self.steps)
        if result.code == 0:
            self.check_score()
        return result.code

    def update(self):
        result = self.quiz.run(*ROLE, "--update")
        assert result.code == 0, (result.err, self.steps)
        self.check_score()

    def stop(self):
        cap = self.dice.randint(3, 6) * PRICE
        return self.quiz.run(*ROLE, "--update", "--max-cost", cap).code

    def kill(self):
        """Kill an update at some request. One task runs at a time, so no other is on its way."""
        last = self.dice.randrange(5)
        numbers = itertools.count()
        flags = (*ROLE, "--update", "--max-concurrency", 1)
        self.quiz.kill_at(lambda seen: next(numbers) == last, *flags, may_finish=True)
        return last

    def score(self):
        self.work.proctor("score", "--submission_dir", self.work.out)

    def expected_scores(self):
        """Work out each task's score without Proctor."""
        scores = {}
        for one in self.rows.values():
            first = int(one["question"].split()[2])
            is_guess = "Guess" in self.code["opening"] + self.code["doubt"]
            result = 10
            if self.code["word"] == -1:
                result += first + (is_guess and first % 2)
            scores[one["id"]] = (str(result) == one["answer"]) != ("!=" in self.code["grade"])
        return scores

    def check_score(self):
        figures = self.work.score()
        assert task_scores(figures) == self.expected_scores(), self.steps
        assert figures["problems"] == [], self.steps
        assert figures["total_cost"] == cost_of(2 * len(self.rows)), self.steps
        costs = [figures[name] or 0 for name in ("total_cost", "grading_cost", "replaced_cost")]
        assert sum(costs) == cost_of(len(self.fake.answered)), self.steps

    def check_nothing_was_bought_twice(self):
        for request, times in Counter(map(request_of, self.fake.answered)).items():
            prompt = json.loads(request)[0]["content"]
            number = max(int(word) for word in prompt.split() if word.isdigit()) // 100 * 100
            assert times <= 1 + self.deletions[number], (request, self.steps)


def task_scores(figures):
    return {task_id: task["score"] for task_id, task in figures["task_results"].items()}


@pytest.mark.grid
@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_history_ends_as_a_fresh_run_does(work, seed):
    history = History(work, seed)
    history.stop()
    for _ in range(STEPS):
        history.step()
    history.update()
    assert history.quiz.finish(*ROLE) == []
    history.check_nothing_was_bought_twice()

    ended = work.score()
    work.out = work.path / "fresh"
    history.quiz.finish(*ROLE, "--save_submission_dir", work.out)
    fresh = work.score()
    assert task_scores(ended) == task_scores(fresh)
    for name in ("dataset_hash", "answers_hash", "prompt_hash", "code_hash"):
        assert ended["provenance"][name] == fresh["provenance"][name], (name, history.steps)
