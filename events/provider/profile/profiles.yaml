# What is true of one vendor, model, tool or program. profile.go says what each key means.
# In each list the first entry that matches decides. A gateway's file may put its own before these.

hosts:
  # OpenAI's reasoning models refuse max_tokens. A project's settings may choose the tier.
  - {domain: openai.com, version: /v1, cap_field: max_completion_tokens, bills_after_hangup: false, tokens_per_second: 1500, unstated_tier: priority}
  - {domain: openai.azure.com, cap_field: max_completion_tokens}
  # A workspace's settings may choose the region.
  - {domain: anthropic.com, bills_after_hangup: false, tokens_per_second: 500, unstated_region: "*", key_header: X-Api-Key}
  - {domain: openrouter.ai, version: /v1, bills_after_hangup: true}
  - {domain: googleapis.com, key_header: X-Goog-Api-Key}

# Every entry that matches a model's name applies. For a number, the first that gives one decides.
models:
  - {match: '@preset/', unbounded: a preset}
  - {match: '^openrouter/fusion', unbounded: the router openrouter/fusion}
  - {match: '^(~|openrouter/)', unless: '^openrouter/free$', router: true}
  - {match: ':nitro', tier: priority}
  - {match: ':online|search-preview|search-api|(^|/)sonar', tool: "request:search"}
  - {match: 'sonar-deep-research', unbounded: a model that researches without limit}
  - {match: 'grok-', unless: non-reasoning, ignores_cap: true}

  - {match: 'claude', image_tokens: 5000, small_image_tokens: 1700}
  - {match: 'gemini', image_tokens: 5000, small_image_tokens: 2500}
  - {match: 'gpt-4o-mini', image_tokens: 50000, small_image_tokens: 50000}
  - {match: 'gpt-(4o|4\.1|5(\.[123])?)($|[-:])|(^|/)o[134]($|[-:])', image_tokens: 4000, small_image_tokens: 2600}
  - {match: 'gpt-[56]', small_image_tokens: 2600}
  - {match: '', image_tokens: 50000, small_image_tokens: 7000}

  - {match: 'gpt-4o(-mini)?(-2024-(07|08|11)-\d\d)?$', output_tokens: 16384}
  - {match: 'gpt-4\.1(-mini|-nano)?(-[\d-]+)?$', output_tokens: 32768}
  - {match: 'gpt-5(\.\d)?(-mini|-nano|-codex)?(-[\d-]+)?$', unless: 'gpt-5\.3$', output_tokens: 128000}
  - {match: 'claude-(sonnet|haiku|opus)-4[-.]5', output_tokens: 64000}
  - {match: 'gemini-(2\.5|3(\.\d)?)-(pro|flash)(-lite)?(-preview[\d-]*)?$', output_tokens: 65536}

# A tool that is not here has no worst case. "plugin:" and "request:" stand for OpenRouter's plugins,
# and for tools that a field or a model's name turns on.
tools:
  - {type: 'function|custom|namespace|local_shell|apply_patch', run_by: agent}
  - {type: functionDeclarations, apis: [gemini], run_by: agent}
  - {type: computerUse, apis: [gemini], run_by: agent, prompt_tokens: 12000}
  - {type: shell, when: {environment.type: '^(local)?$'}, run_by: agent}
  - {type: 'tool_search|video_read', when: {execution: '^client$'}, run_by: agent}
  - {type: '(bash|text_editor|memory|wait)_\d{8}', run_by: agent, prompt_tokens: 2000}
  - {type: 'computer|computer_use_preview|computer_\d{8}', run_by: agent, prompt_tokens: 3000}
  - {type: '(browser|computer)_toolset_\d{8}', run_by: agent, prompt_tokens: 12000}

  - {type: 'web_search_\d{8}', apis: [messages], run_by: provider, uses_field: max_uses, result_tokens: 25000, fee: true}
  - {type: 'web_fetch_\d{8}', apis: [messages], run_by: provider, uses_field: max_uses, size_field: max_content_tokens}
  # Anthropic pauses a reply after ten rounds of its own tools. A tool search finds only
  # definitions that the request holds.
  - {type: 'tool_search_tool_(bm25|regex)(_\d{8})?', apis: [messages], run_by: provider, uses: 10, result_tokens: 300}
  - {type: 'request:mcp', run_by: provider, uses: 10}
  - {type: mcp_toolset, apis: [messages], run_by: nobody} # it only sets up one of mcp_servers

  - {type: 'web_search(_preview)?(_\d{4}_\d\d_\d\d)?', apis: [responses], run_by: provider, result_tokens: 25000, fee: true, prompt_tokens: 5000}
  - {type: file_search, apis: [responses], when: {max_num_results: '^(1?\d|20)?$'}, run_by: provider, result_tokens: 25000, fee: true}
  - {type: file_search, apis: [responses], run_by: provider, result_tokens: 62500, fee: true}
  - {type: 'tool_search|clock', apis: [responses], run_by: provider, result_tokens: 300}
  - {type: mcp, apis: [responses], run_by: provider, fills_prompt: true}

  # These search once, before the model reads anything.
  - {type: 'request:search|plugin:web', run_by: provider, uses: 10, fee: true, fills_prompt: true, before_reply: true}
  - {type: 'plugin:(file-parser|response-healing|moderation|context-compression|auto-router)', run_by: nobody}

  - {type: '(openrouter:)?image_generation', unmeterable: true}

# A type of content that is not here has no worst case.
content:
  - weighs: parts
    types: [message, agent_message, tool_result, mcp_tool_result, function_call_output, custom_tool_call_output,
      computer_call_output, web_fetch_result, content]
  - weighs: bytes
    types: [text, input_text, output_text, refusal, summary_text, reasoning_text, encrypted_content,
      thinking, redacted_thinking, compaction, compaction_summary, compaction_trigger, fallback, search_result, browser_state,
      tool_use, tool_reference, tool_removal, function_call, custom_tool_call, computer_call,
      local_shell_call, local_shell_call_output, shell_call, shell_call_output, apply_patch_call, apply_patch_call_output,
      tool_search_call, clock_call, clock_call_output, current_time_reminder, reasoning_deadline, configuration_update,
      program, program_output, code_interpreter_call, mcp_tool_use, mcp_tool_listing, mcp_list_tools, mcp_call,
      mcp_approval_request, mcp_approval_response, web_fetch_tool_result_error]
  - {weighs: bytes, types: [server_tool_use], hosted_calls: 1}
  - {weighs: parts, types: [web_fetch_tool_result], hosted_calls: -1}
  - weighs: bytes
    hosted_calls: -1
    types: [web_search_tool_result, tool_search_tool_result, advisor_tool_result, code_execution_tool_result,
      bash_code_execution_tool_result, text_editor_code_execution_tool_result]
  # The provider may put back what these found.
  - {weighs: bytes, types: [web_search_call, file_search_call], tokens: 25000}
  - {weighs: bytes, types: [additional_tools, tool_search_output], tools_at: tools}
  - {weighs: bytes, types: [tool_addition], tools_at: tool.definition}
  - {weighs: image, types: [image, image_url, input_image, computer_screenshot, image_generation_call]}
  - {weighs: file, types: [file, input_file, document]}
  - {weighs: window, types: [input_audio, audio_url, video_url, input_video, container_upload]}
  - {weighs: reference, types: [item_reference]}
  - {weighs: reference, types: [reasoning], unless_has: encrypted_content}
  # Gemini's parts have no type, so each of their fields is one.
  - {weighs: bytes, types: [thought, thoughtSignature, functionCall, executableCode, codeExecutionResult, partMetadata, mediaResolution, videoMetadata]}
  - {weighs: parts, types: [functionResponse]}
  - {weighs: file, types: [inlineData]}
  - {weighs: window, types: [fileData]}

# Every entry that matches a request applies. A field that is not here passes, and changes no price.
fields:
  - {name: background, match: '^true$', unmeterable: a background response}
  - {name: modalities, match: '"audio"', unmeterable: audio output}
  - {name: modalities, unless: '^\[\s*("text"\s*,?\s*)*\]$', unmeterable: output other than text}
  - {name: preset, unbounded: a preset}
  - {name: prompt, apis: [responses], unbounded: a stored prompt}
  - {name: cachedContent, apis: [gemini], unbounded: cached content} # it may declare any tool
  - {name: cached_content, apis: [gemini], unbounded: cached content}
  - {name: multi_agent, path: enabled, match: '^true$', unbounded: agents that the provider runs}
  - {name: container, path: skills, match: '\{', unbounded: a container with skills}
  - {name: best_of, unless: '^1$', unbounded: best_of}
  - {name: fallbacks, match: '^"', unbounded: fallbacks that the provider chooses}
  - {name: web_search_options, tool: "request:search"}
  - {name: search_parameters, tool: "request:search"}
  - {name: mcp_servers, match: '\{', tool: "request:mcp"}
  - {name: provider, path: only, match: '/(priority|fast)', tier: priority}
  - {name: provider, path: order, match: '/(priority|fast)', tier: priority}
  - {name: prompt_cache_options, path: ttl, match: 12h, long_cache: true}
  - {name: context_management, match: '"compact(_|ion")', extra_reply: true}
  - {name: thinking, path: budget_tokens, thinking_budget: true}
  - {name: reasoning, path: max_tokens, thinking_budget: true}

headers:
  # A caller's credentials, and what chooses the account that is billed.
  - match: '(x-|x-goog-)?api-key|authorization|cookie|set-cookie|x-amz-security-token|x-goog-user-project'
    private: true
  - match: 'openai-(organization|project)|chatgpt-account-id|anthropic-(organization|workspace|user-profile)-id'
    private: true
  - {match: anthropic-beta, value: context-1m, long_context: true}

# An upstream's error, as its codes and then its message, each on a line, in lower case.
complaints:
  - {means: out_of_credit, match: '(?m)^(insufficient_quota|credit_balance_exhausted|billing_hard_limit_reached)$', limit_source: provider_credit}
  - {means: out_of_credit, match: '(?m)^(your )?credit balance is too low|^billing_error$', limit_source: provider_credit}
  - {means: out_of_credit, match: '(?m)^\w*spend_limit_(exceeded|reached)$', limit_source: provider_spend_limit}
  - {means: out_of_credit, match: '(?m)^you have reached your (specified )?(workspace )?api usage limits', limit_source: provider_spend_limit}
  - {means: unsupported_field, match: 'unknown|unsupported|unrecognized|unexpected|not (supported|permitted|allowed)|both'}
  - means: cap_too_large
    match: '(?s)token.*(too (large|high)|at most|less than|exceed|maximum|range)|(exceed|maximum|at most).*token'
    unless: 'budget|thinking|too (small|low)|minimum'

programs:
  - name: claude-code
    headers: {X-Claude-Code-Session-Id: .}
    session_headers: [X-Claude-Code-Session-Id]
    agent_headers: [X-Claude-Code-Agent-Id]
    has_tools: true
    shows_text: true
    # It takes 403 for a model that it may not use, and tries others.
    stop_status: 402
  - name: opencode
    headers: {X-Opencode-Session-Id: ., User-Agent: '(?i)opencode', Originator: '(?i)opencode'}
    session_headers: [X-Opencode-Session-Id]
    has_tools: true
    shows_text: true
    # It retries any error whose text holds the digits of a status that is worth retrying.
    retries_text: '429|50[0234]|524'
  - name: codex
    headers: {X-Codex-Turn-Metadata: ., User-Agent: '(?i)codex', Originator: '(?i)codex'}
    session_headers: [Session-Id, Session_id]
    has_tools: true
    shows_text: true
    # 400 is the only status at which it both gives up and shows the body.
    refusal_status: 400
  - {name: others, session_headers: [X-Session-Affinity]}
