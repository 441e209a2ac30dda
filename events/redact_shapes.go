package events

// credentialShapes lists what Redact replaces. The manual sends users here.
func credentialShapes() []credentialShape {
	const (
		digits       = "0123456789"
		capitals     = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
		alphanumeric = digits + capitals + "abcdefghijklmnopqrstuvwxyz"
		urlSafe      = alphanumeric + "-_"
	)
	return []credentialShape{
		// doomstop's own keys and tokens
		prefixed(tokenBody{alphabet: "abcdefghijklmnopqrstuvwxyz234567", least: 26, most: 26}, "dsr_", "dsk_", "dst_"),
		// OpenAI, Anthropic, OpenRouter, DeepSeek, LiteLLM and others. Names begin so too: sk-learn.
		prefixed(tokenBody{alphabet: urlSafe, least: 16, check: looksRandom}, "sk-"),
		// GitHub, GitLab
		prefixed(tokenBody{alphabet: alphanumeric, least: 20}, "ghp_", "gho_", "ghu_", "ghs_", "ghr_"),
		prefixed(tokenBody{alphabet: alphanumeric + "_", least: 22, check: looksRandom}, "github_pat_"),
		prefixed(tokenBody{alphabet: urlSafe, least: 20}, "glpat-", "glrt-", "gldt-", "glptt-"),
		// AWS, Google
		prefixed(tokenBody{alphabet: digits + capitals, least: 16, most: 16}, "AKIA", "ASIA"),
		prefixed(tokenBody{alphabet: urlSafe, least: 30, most: 40}, "AIza"),
		prefixed(tokenBody{alphabet: urlSafe + ".", least: 20}, "ya29.", "GOCSPX-"),
		// Slack
		prefixed(tokenBody{alphabet: urlSafe, least: 16}, "xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxc-", "xoxe-", "xapp-"),
		prefixed(tokenBody{alphabet: alphanumeric + "/", least: 24}, "hooks.slack.com/services/"),
		// Stripe
		prefixed(tokenBody{alphabet: alphanumeric, least: 16}, "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"),
		// Hugging Face, Groq, xAI, Perplexity, Replicate, npm, DigitalOcean, Shopify, Linear, Notion, Supabase, Databricks
		prefixed(tokenBody{alphabet: alphanumeric, least: 30}, "hf_", "gsk_", "xai-", "pplx-", "r8_", "npm_", "dop_v1_",
			"shpat_", "lin_api_", "ntn_", "sbp_", "dapi"),
		// PyPI, Docker, Vault, NVIDIA, Tavily, LangSmith, Grafana
		prefixed(tokenBody{alphabet: urlSafe, least: 24, check: looksRandom}, "pypi-Ag", "dckr_pat_", "hvs.", "nvapi-", "tvly-",
			"lsv2_", "glsa_"),
		// SendGrid, age
		prefixed(tokenBody{alphabet: urlSafe + ".", least: 60, check: looksRandom}, "SG."),
		prefixed(tokenBody{alphabet: digits + capitals, least: 50}, "AGE-SECRET-KEY-"),
		// A JSON Web Token. Any JSON in base64 begins so, such as a page's cursor, but has no dots.
		prefixed(tokenBody{alphabet: urlSafe + ".", least: 30, check: hasThreeParts}, "eyJ"),
		// The scheme shows a token wherever its header's name may be.
		{marks: []string{"bearer "}, anyCase: true, find: bearerToken},

		{marks: []string{"PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"}, find: privateKey},

		// The ends of headers' names: "api-key" stands for X-Api-Key and X-Goog-Api-Key too.
		labelled(headerValue, "authorization", "api-key", "x-apikey", "auth-key", "access-key", "secret-key", "subscription-key",
			"functions-key", "application-key", "api-token", "auth-token", "access-token", "private-token", "job-token",
			"security-token", "session-token", "vault-token"),
		labelled(cookies, "cookie"),
		// The same, as variables and parameters. Code is full of these names, so the value must look like a key.
		labelled(settingValue, "api_key", "apikey", "access_key", "secret_key", "client_secret", "api_token", "auth_token",
			"access_token", "refresh_token", "session_token"),
		labelled(settingValue, "_TOKEN", "_SECRET", "PASSWORD"),

		{marks: []string{"://"}, find: urlPassword},
		{marks: []string{"?password=", "&password="}, anyCase: true, find: queryPassword},
	}
}

// authorizationSchemes may stand before a header's value, and are no secret.
func authorizationSchemes() []string {
	return []string{"bearer ", "basic ", "token ", "bot ", "key ", "apikey ", "api-key ", "oauth ", "negotiate ", "ntlm ", "ssws ", "splunk ", "dpop "}
}
