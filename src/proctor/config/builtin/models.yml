# Built-in model configs. Put your own in models.yml or models_private.yml in your working
# directory; the format is in docs/configs.md.
#
# Prices are list prices in US dollars per million tokens, compiled on the date shown from the
# tables of genai-prices 0.4.0 and LiteLLM 1.114.2, and from providers' and resellers' pages.
# They change often: check them with the provider before you publish a cost.

shared:
  - &openai {provider: openai, api_type: responses, background: true, max_output_tokens: 128000}
  - &anthropic {provider: anthropic, stream: true, max_tokens: 128000, thinking: {type: adaptive}}
  - &gemini {provider: gemini, stream: true, max_output_tokens: 65536}
  - &xai {provider: xai, stream: true, max_completion_tokens: 128000}  # The models allow more.
  - &deepseek {provider: deepseek, stream: true, max_tokens: 384000}

models:
  - name: random-baseline
    model_name: random-baseline
    provider: random
    pricing: {input: 0, output: 0}
  - name: random-player  # For ARC-AGI-3's games.
    model_name: random-player
    provider: random-player
    pricing: {input: 0, output: 0}
  - name: replayed-apps  # Replies written for the demo: two to each problem in data/sample/apps.
    model_name: replayed-apps
    provider: replay
    file: data/sample/apps-replies.jsonl
    pricing: {input: 0, output: 0}
  - name: replayed-ale  # Replies written for the demo: four to each problem in data/sample/ale.
    model_name: replayed-ale
    provider: replay
    file: data/sample/ale-replies.jsonl
    pricing: {input: 0, output: 0}
  - name: search-baseline
    model_name: search-baseline
    provider: search
    pricing: {input: 0, output: 0}

  # OpenAI
  - &astra
    <<: *openai
    name: gpt-6-3-astra-thinking-high
    model_name: gpt-6.3-astra
    reasoning: {effort: high}
    pricing: {date: 2026-12-25, input: 8, cached_input: 0.4, cache_write: 10, output: 40,
      tiers: [{above: 272000, input: 16, cached_input: 0.8, cache_write: 20, output: 60}]}
  - {<<: *astra, name: gpt-6-3-astra-thinking-low, reasoning: {effort: low}}
  - {<<: *astra, name: gpt-6-3-astra-thinking-max, reasoning: {effort: max}}
  - &sol
    <<: *openai
    name: gpt-6-2-sol-thinking-high
    model_name: gpt-6.2-sol
    reasoning: {effort: high}
    pricing: {date: 2026-12-25, input: 2, cached_input: 0.1, cache_write: 2.5, output: 10,
      tiers: [{above: 272000, input: 4, cached_input: 0.2, cache_write: 5, output: 15}]}
  - {<<: *sol, name: gpt-6-2-sol-thinking-low, reasoning: {effort: low}}
  - &luna
    <<: *openai
    name: gpt-6-luna-thinking-high
    model_name: gpt-6-luna
    reasoning: {effort: high}
    pricing: {date: 2026-12-25, input: 0.1, cached_input: 0.01, cache_write: 0.125, output: 0.5,
      tiers: [{above: 272000, input: 0.2, cached_input: 0.02, cache_write: 0.25, output: 0.75}]}
  - {<<: *luna, name: gpt-6-luna-thinking-low, reasoning: {effort: low}}
  - &gpt-5-2
    <<: *openai
    name: gpt-5-2-2025-12-11-thinking-none
    model_name: gpt-5.2-2025-12-11
    reasoning: {effort: none}
    pricing: {date: 2026-12-25, input: 1.75, cached_input: 0.175, output: 14}
  - {<<: *gpt-5-2, name: gpt-5-2-2025-12-11-thinking-low, reasoning: {effort: low}}
  - {<<: *gpt-5-2, name: gpt-5-2-2025-12-11-thinking-medium, reasoning: {effort: medium}}
  - {<<: *gpt-5-2, name: gpt-5-2-2025-12-11-thinking-high, reasoning: {effort: high}}
  - {<<: *gpt-5-2, name: gpt-5-2-2025-12-11-thinking-xhigh, reasoning: {effort: xhigh}}
  - name: gpt-4o-2024-11-20
    model_name: gpt-4o-2024-11-20
    provider: openai
    stream: true
    max_completion_tokens: 16384
    pricing: {date: 2026-12-25, input: 2.5, cached_input: 1.25, output: 10,
      multipliers: {priority: 1.7}}

  # Anthropic. cache_write is the price of the five-minute cache.
  - <<: *anthropic
    name: claude-fable-5-2-thinking-high
    model_name: claude-fable-5-2
    output_config: {effort: high}
    pricing: {date: 2026-12-25, input: 8, cached_input: 0.2, cache_write: 10, output: 40}
  - &opus  # Its price is from third parties alone.
    <<: *anthropic
    name: claude-opus-5-6-thinking-high
    model_name: claude-opus-5-6
    output_config: {effort: high}
    pricing: {date: 2026-12-25, input: 4, cached_input: 0.2, cache_write: 5, output: 20}
  - {<<: *opus, name: claude-opus-5-6-thinking-low, output_config: {effort: low}}
  - {<<: *opus, name: claude-opus-5-6-thinking-max, output_config: {effort: max}}
  - <<: *anthropic  # Its cache prices are from third parties alone.
    name: claude-sonnet-5-6-thinking-high
    model_name: claude-sonnet-5-6
    output_config: {effort: high}
    pricing: {date: 2026-12-25, input: 2, cached_input: 0.1, cache_write: 2.5, output: 10}
  - &haiku
    <<: *anthropic
    name: claude-haiku-5-5-thinking-high
    model_name: claude-haiku-5-5
    output_config: {effort: high}
    pricing: {date: 2026-12-25, input: 0.1, cached_input: 0.01, cache_write: 0.125, output: 0.5,
      tiers: [{above: 100000, input: 0.5, cached_input: 0.05, cache_write: 0.625, output: 2.5}]}
  - {<<: *haiku, name: claude-haiku-5-5-thinking-low, output_config: {effort: low}}

  # Gemini
  - &carbon
    <<: *gemini
    name: gemini-4-carbon-thinking-high
    model_name: gemini-4-carbon
    thinking_config: {thinking_level: high}
    pricing: {date: 2026-12-25, input: 4, cached_input: 0.2, output: 20}
  - {<<: *carbon, name: gemini-4-carbon-thinking-low, thinking_config: {thinking_level: low}}
  - <<: *gemini  # Its price is from third parties alone.
    name: gemini-helium-thinking-high
    model_name: gemini-helium
    thinking_config: {thinking_level: high}
    pricing: {date: 2026-12-25, input: 1.5, cached_input: 0.075, output: 7.5}
  - <<: *gemini
    name: gemini-3-5-flash-lite-thinking-minimal
    model_name: gemini-3.5-flash-lite
    thinking_config: {thinking_level: minimal}
    pricing: {date: 2026-12-25, input: 0.3, cached_input: 0.03, output: 2.5}

  # xAI. The higher price starts at 200,000 tokens exactly. The output cap leaves reasoning out,
  # so only the context window bounds a reply.
  - <<: *xai
    name: grok-4-7-thinking-high
    model_name: grok-4.7
    context_window: 500000
    reasoning_effort: high
    pricing: {date: 2026-12-25, input: 2, cached_input: 0.5, output: 6,
      tiers: [{above: 199999, input: 4, cached_input: 1, output: 12}]}
  - <<: *xai
    name: grok-4-3-thinking-high
    model_name: grok-4.3
    context_window: 1000000
    reasoning_effort: high
    pricing: {date: 2026-12-25, input: 1.25, cached_input: 0.2, output: 2.5,
      tiers: [{above: 199999, input: 2.5, cached_input: 0.4, output: 5}]}

  # DeepSeek. Both think by default. These are the peak prices, so that a spend cap holds at any
  # hour. Outside 01:00-04:00 and 06:00-10:00 UTC on weekdays, the bill is half.
  - <<: *deepseek
    name: deepseek-v4-pro
    model_name: deepseek-v4-pro
    pricing: {date: 2026-12-25, input: 1.32, cached_input: 0.044, output: 3.96}
  - <<: *deepseek
    name: deepseek-flash
    model_name: deepseek-flash
    pricing: {date: 2026-12-25, input: 0.3, cached_input: 0.006, output: 1.2}

  # One model at each of the other hosts. OpenRouter's price varies with the host that it picks.
  - name: glm-5-3-openrouter
    model_name: z-ai/glm-5.3
    provider: openrouter
    stream: true
    max_tokens: 131072
    pricing: {date: 2026-12-25, input: 1.4, cached_input: 0.26, output: 4.4}
  - name: kimi-k3-1-pro-fireworks
    model_name: accounts/fireworks/models/kimi-k3p1-pro
    provider: fireworks
    stream: true
    max_tokens: 131072
    pricing: {date: 2026-12-25, input: 2, cached_input: 0.2, output: 10}
  - name: glm-5-3-flash-together
    model_name: zai-org/GLM-5.3-Flash
    provider: together
    stream: true
    max_tokens: 128000
    pricing: {date: 2026-12-25, input: 0.15, cached_input: 0.03, output: 0.5}
  - name: gpt-oss-120b-groq
    model_name: openai/gpt-oss-120b
    provider: groq
    stream: true
    max_completion_tokens: 65536
    pricing: {date: 2026-12-25, input: 0.33, cached_input: 0.17, output: 0.71}
  - name: qwen4-max
    model_name: qwen4-max
    provider: dashscope
    context_window: 1000000  # DashScope's max_tokens leaves reasoning out.
    stream: true
    max_tokens: 131072
    pricing: {date: 2026-12-25, input: 1.5, cached_input: 0.075, cache_write: 1.875, output: 4.5}
