# The providers that --upstream knows by name, each as an upstream of the gateway's file. The key's
# variable is the one that the provider's own SDK reads. The APIs count only where several are given.
anthropic: {url: "https://api.anthropic.com", api_key_env: ANTHROPIC_API_KEY, apis: [messages]}
openai: {url: "https://api.openai.com/v1", api_key_env: OPENAI_API_KEY, apis: [chat, responses, embeddings]}
gemini: {url: "https://generativelanguage.googleapis.com", api_key_env: GEMINI_API_KEY, apis: [gemini]}
openrouter: {url: "https://openrouter.ai/api/v1", api_key_env: OPENROUTER_API_KEY}
