# How to reach each provider, and how fast. A provider_config.yml in your working directory is laid
# over this one, key by key. Every key is described in docs/settings.md.
#
# `rate` is requests per `period` seconds. These are cautious: raise them to your account's limits.
# They do not apply to a config that has its own base_url.

openai:
  base_url: https://api.openai.com/v1
  base_url_env: OPENAI_BASE_URL
  api_key_env: OPENAI_API_KEY
  output_cap: max_completion_tokens
  encrypts_reasoning: true
  account_tiers: {service_tier: priority} # A project can make this its default.
  batch_price: 0.5
  rate: 20
  period: 60

anthropic:
  api: anthropic
  base_url: https://api.anthropic.com
  base_url_env: ANTHROPIC_BASE_URL
  api_key_env: ANTHROPIC_API_KEY
  multipliers: {priority: 1} # That capacity is paid for in advance.
  account_tiers: {inference_geo: us} # A workspace can make this its default.
  batch_price: 0.5
  rate: 50
  period: 60

gemini:
  api: gemini
  base_url: https://generativelanguage.googleapis.com
  base_url_env: GOOGLE_GEMINI_BASE_URL
  api_key_env: GEMINI_API_KEY
  multipliers: {priority: 1.8}
  batch_price: 0.5
  rate: 30
  period: 60

bedrock:
  api: bedrock
  base_url: https://bedrock-runtime.{region}.amazonaws.com
  base_url_env: AWS_ENDPOINT_URL_BEDROCK_RUNTIME
  api_key_env: AWS_BEARER_TOKEN_BEDROCK
  key_optional: true # Without it, requests are signed with the usual AWS credentials.
  multipliers: {priority: 1.75}
  errors: [{status: 424, means: try_again}]
  rate: 20
  period: 60

# Vendors that speak OpenAI's formats.

azure:
  base_url_env: AZURE_OPENAI_ENDPOINT
  base_path: /openai/v1
  api_key_env: AZURE_OPENAI_API_KEY
  output_cap: max_completion_tokens
  encrypts_reasoning: true
  account_tiers: {service_tier: priority}
  rate: 20
  period: 60

deepseek: {base_url: "https://api.deepseek.com", api_key_env: DEEPSEEK_API_KEY, rate: 400, period: 60}

xai: &xai
  base_url: https://api.x.ai/v1
  api_key_env: XAI_API_KEY
  output_cap: max_completion_tokens
  caps_without_reasoning: [max_tokens, max_completion_tokens, max_output_tokens]
  bill_field: cost_in_usd_ticks
  bill_unit: 1e-10
  request_timeout: 3600
  rate: 40
  period: 60

grok: {<<: *xai, rate: 400}

openrouter:
  base_url: https://openrouter.ai/api/v1
  api_key_env: OPENROUTER_API_KEY
  bill_field: cost
  errors: [{status: 403, says: flagged_input, means: filtered}]
  rate: 400
  period: 60

fireworks:
  base_url: https://api.fireworks.ai/inference/v1
  api_key_env: FIREWORKS_API_KEY
  params: {store: false}
  multipliers: {priority: 1.5} # Many of its models have 1.25.
  rate: 400
  period: 60

huggingfacefireworks:
  base_url: https://router.huggingface.co/v1
  api_key_env: HUGGING_FACE_API_KEY
  model_suffix: ":fireworks-ai"
  rate: 400
  period: 60

dashscope:
  base_url: https://dashscope-intl.aliyuncs.com/compatible-mode/v1
  base_url_env: DASHSCOPE_BASE_URL
  api_key_env: DASHSCOPE_API_KEY
  output_cap: max_completion_tokens
  caps_without_reasoning: [max_tokens, max_output_tokens]
  errors: # Its "insufficient_quota" is usually a limit on tokens a minute.
    - {status: 429, says: free allocated quota, means: no_credit}
    - {status: 429, says: insufficient_quota, means: rate_limited}
  rate: 20
  period: 60

mulerouter:
  base_url: https://api.mulerouter.ai/vendors/openai/v1
  api_key_env: MULEROUTER_API_KEY
  rate: 30
  period: 60

together:
  base_url: https://api.together.xyz/v1
  api_key_env: TOGETHER_API_KEY
  rate: 60
  period: 60

groq:
  base_url: https://api.groq.com/openai/v1
  api_key_env: GROQ_API_KEY
  multipliers: {flex: 1}
  output_cap: max_completion_tokens
  rate: 30
  period: 60

cerebras: &modest
  base_url: https://api.cerebras.ai/v1
  api_key_env: CEREBRAS_API_KEY
  output_cap: max_completion_tokens
  rate: 30
  period: 60

moonshotai: {<<: *modest, base_url: "https://api.moonshot.ai/v1", api_key_env: MOONSHOTAI_API_KEY}
nebius: {<<: *modest, base_url: "https://api.studio.nebius.com/v1", api_key_env: NEBIUS_API_KEY}

github:
  <<: *modest
  base_url: https://models.github.ai/inference
  api_key_env: GITHUB_API_KEY
  retired: GitHub Models was retired on 30 July 2026. Choose another provider, such as azure.

ovhcloud:
  <<: *modest
  base_url: https://oai.endpoints.kepler.ai.cloud.ovh.net/v1
  api_key_env: OVHCLOUD_API_KEY

heroku:
  <<: *modest
  base_url: https://us.inference.heroku.com
  base_url_env: HEROKU_INFERENCE_URL
  base_path: /v1
  api_key_env: HEROKU_INFERENCE_KEY

vercel:
  <<: *modest
  base_url: https://ai-gateway.vercel.sh/v1
  api_key_env: VERCEL_AI_GATEWAY_API_KEY

gateway: # Pydantic AI's, whose address depends on the account's region.
  <<: *modest
  base_url: null
  base_url_env: PYDANTIC_AI_GATEWAY_BASE_URL
  base_path: /openai
  api_key_env: PYDANTIC_AI_GATEWAY_API_KEY

# Local servers, at their usual ports. One that needs no key is taken to be free.

llama.cpp: &local {base_url: "http://127.0.0.1:8080/v1", self_hosted: true, period: 0}
vllm: {<<: *local, base_url: "http://127.0.0.1:8000/v1", output_cap: max_completion_tokens}
ollama: {<<: *local, base_url: "http://127.0.0.1:11434/v1", base_url_env: OLLAMA_BASE_URL}
litellm: {base_url: "http://127.0.0.1:4000/v1", api_key_env: LITELLM_API_KEY, key_optional: true}

# Agents, and providers that need no network.

claudeagentsdk:
  {api: claude-agent, api_key_env: ANTHROPIC_API_KEY, rate: 15, period: 60, max_concurrency: 8}
codexcli: {api: codex, api_key_env: OPENAI_API_KEY, rate: 10, period: 60, max_concurrency: 8}
replay: {api: replay}
random: {api: random, pricing: &free {input: 0, output: 0}}
random-player: {api: random-player, pricing: *free}
search: {api: search, pricing: *free}
