tools:
  # Asking after a process, a job or a sub-agent.
  BashOutput: &poll {role: poll}
  TaskOutput: *poll
  AgentOutputTool: *poll
  "*bash_output": *poll
  "*task_output": *poll
  "*command_status": *poll
  "*read_process_output": *poll
  "*terminal_output": *poll
  "*background_output": *poll
  "*read_terminal": *poll
  read_bash: *poll
  read_powershell: *poll
  read_agent: *poll
  shell_view: *poll
  poll: *poll
  "poll_*": *poll
  "*_poll": *poll
  "*_poll_*": *poll
  write_stdin:
    role: poll
    when: [{arguments: {chars: {regex: '\S'}}, role: none}]
  # Pressing a key.
  press: *poll
  "*_press": *poll
  "*press_key*": *poll
  "*pressKey*": *poll
  "*key_press*": *poll
  "*keypress*": *poll
  "*hotkey*": *poll
  # Waiting.
  wait: &wait {role: wait}
  Wait: *wait
  "wait_*": *wait
  "*waitFor*": *wait
  "*WaitFor*": *wait
  "*_wait": *wait
  "*_wait_*": *wait
  sleep: *wait
  Sleep: *wait
  "*_sleep": *wait
  # Going from page to page.
  "*click*": &browse {role: browse}
  "*Click*": *browse
  "*navigate*": *browse
  "*goto*": *browse
  "*go_to*": *browse
  "*open_url": *browse
  "*visit*": *browse
  tap: *browse
  "*_tap": *browse
  "*":
    when:
      - role: wait
        arguments:
          command|commands|cmd|CommandLine|code|script|keystrokes|input:
            - sleep
            - regex: '(?im)(^|[;&|(''"]|\bdo|\bthen|\bawait)\s*(start-|time\.|asyncio\.)?sleep[ (](-s\w* )?[0-9.]*[1-9]'
            - regex: '(?im)\bwait_?for_?timeout\(|(^|[;&|])\s*(timeout /t \d|kubectl wait )'
      - {role: wait, arguments: {".": {regex: '^\s*sleep [0-9.]*[1-9]'}}}
      - {role: wait, arguments: {action|type.*: wait}}
      - {role: poll, arguments: {action|type.*: [key, keypress, press, press_key, poll]}}
      - {role: poll, arguments: {key|keys: {regex: '(?i)^(shift\+)?(tab|backspace|(arrow|page_?)?(up|down|left|right))$'}}}
      - {role: poll, arguments: {command|cmd|code: {regex: '^(tmux send-keys .* (Tab|Up|Down|Left|Right|BSpace)|xdotool key \S+|adb .*input keyevent \S+)$'}}}
      # Empty input to a terminal only asks for more output.
      - {role: poll, arguments: {command|keystrokes|chars|input|stdin: {regex: '^\s*$'}}}
      - {role: browse, arguments: {action|type.*: ["*click", tap, navigate, goto]}}
      - {role: browse, arguments: {command|cmd|code: {regex: '^\S*\bclick\(|^\S*browser click '}}}
