"""Says what the runs will do and cost, before anything is spent."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from proctor.calls.limits.ledger import budget_name
from proctor.calls.tokens import ASSUMED_OUTPUT
from proctor.config.listed_prices import PACKAGE
from proctor.config.settings import RunSettings
from proctor.core.errors import ProctorError, count, some
from proctor.core.units import dollars, duration
from proctor.report.console import complain, say
from proctor.report.display import tell
from proctor.report.forecast import projected
from proctor.running.estimate import requests_in_words
from proctor.running.plan import Plan


def preflight(plans: Mapping[str, Plan], settings: RunSettings) -> None:
    """Say what the runs will cost, and refuse them if that is over --cost-limit."""
    for problem in dict.fromkeys(problem for plan in plans.values() for problem in plan.broken):
        complain(problem)
    if settings.resuming.overwrite_submission != settings.resuming.no_resume:
        say("Resuming: to ask afresh, give both --overwrite_submission and --no-resume.")
    if settings.limits.dry_run or not settings.limits.skip_preflight:
        for label, plan in plans.items():
            say(f"[{label}] {_work(plan)}")
        say(*_estimate([plan for plan in plans.values() if plan.todo]))
        forecast(plans)
    if settings.limits.cost_limit is not None and not settings.limits.skip_preflight:
        _check_limit(list(plans.values()), settings.limits.cost_limit)
    if settings.limits.dry_run:
        say("Dry run: nothing was sent or written.")


def forecast(plans: Mapping[str, Plan]) -> None:
    """Say what the rest of the runs is likely to cost, if their folders hold replies to go by."""
    left = {label: plan.projection for label, plan in plans.items() if plan.todo and plan.is_paid}
    for label, projection in left.items() if len(plans) > 1 else ():
        for line in projected([projection]):
            tell(label, line)
    if len(plans) == 1 or (len(left) > 1 and all(left.values())):
        for line in projected([*left.values()]):
            say(line)


def _work(plan: Plan) -> str:
    done = f", {len(plan.complete):,} done already" if plan.complete else ""
    if plan.redone:
        done += ", going on with an unfinished overwrite"
    if plan.changes.tasks:
        done += f", {len(plan.changes.tasks):,} changed"
    if plan.changes.deleted:
        done += f", {len(plan.changes.deleted):,} deleted and left out"
    requests = requests_in_words(plan.estimate, with_least=True)
    return f"{count(len(plan.todo), 'task')} to run{done}: {requests}, into {plan.folder.path}"


def _estimate(plans: list[Plan]) -> Iterator[str]:
    configs = {config.name: config for plan in plans for config in plan.configs.values()}
    unpriced = [name for name, config in configs.items() if not config.pricing]
    low = sum(p.estimate.low for p in plans)
    high = sum(p.estimate.high for p in plans)
    if high:
        yield (
            f"Estimated cost: {dollars(low)} if every reply is a bare answer, "
            f"to {dollars(high)} if every reply reaches its output cap."
        )
    if any(plan.estimate.is_sampled for plan in plans):
        yield "The estimate goes by a sample of the tasks. --dry-run counts them all."
    if usual := sum(plan.estimate.usual_input for plan in plans):
        expected = count(sum(plan.estimate.usual_requests for plan in plans), "request")
        yield f"At the usual length of {expected}, uncached input costs up to {dollars(usual)}."
    if unbounded := sorted({_lacks_bound(plan) for plan in plans if not plan.estimate.is_bounded}):
        yield (
            f"The estimate covers only the next request of each attempt, since {some(unbounded)} "
            "does not say how many it may make. --max-cost caps the whole spend."
        )
    elif not (high or unpriced):
        yield "Estimated cost: nothing."
    if unpriced:
        yield f"The cost of {some(unpriced)} is unknown: no pricing is set."
    for name, config in configs.items():
        if (price := config.pricing) and (price.source or "").startswith(PACKAGE):
            yield (
                f"{name} is priced at ${price.input:g} in and ${price.output:g} out per million "
                f"tokens, from {price.source}."
            )
    paid = [config for config in configs.values() if config.pricing and not config.pricing.is_free]
    if uncapped := [config.name for config in paid if not config.max_output_tokens]:
        yield f"With no cap, {ASSUMED_OUTPUT:,} tokens a reply are assumed for {some(uncapped)}."
    if plain := [c.name for c in paid if c.pricing and c.pricing.cached_input is None]:
        yield f"With no cached_input price, cached tokens count in full for {some(plain)}."
    budgets: dict[str, list[Plan]] = defaultdict(list)
    for plan in plans:
        if plan.config.job_kind != "batch":
            budgets[budget_name(plan.config)].append(plan)
    for sharing in budgets.values():
        config = sharing[0].config
        requests = sum(plan.estimate.certain for plan in sharing)
        limit = config.limit
        if (seconds := requests / limit.rate * limit.period) > 60:
            name = config.name if config.rate_limit else config.provider
            file = "its entry" if config.rate_limit else "provider_config.yml"
            yield (
                f"{name} is held to {limit.rate:g} requests per {limit.period:g} s, so this takes "
                f"at least {duration(seconds)}. Set your account's limit in {file}."
            )


def _lacks_bound(plan: Plan) -> str:
    strategy = plan.experiment.strategy
    return strategy.name if strategy and not strategy.bound else plan.benchmark.name


def _check_limit(plans: list[Plan], limit: float) -> None:
    configs = [config for plan in plans if plan.todo for config in plan.configs.values()]
    if unpriced := [config.name for config in configs if not config.pricing]:
        raise ProctorError(f"--cost-limit needs a price. Add pricing to {unpriced[0]}.")
    if (high := sum(plan.estimate.high for plan in plans)) > limit:
        raise ProctorError(
            f"The cost could reach {dollars(high)}, which is over --cost-limit ({dollars(limit)}). "
            "Raise the limit, lower the config's output cap, run fewer tasks, or cap the real "
            "spend with --max-cost instead."
        )
