tools:
  # Asking after a process, a job or a sub-agent.
  BashOutput: &poll {role: poll}
  TaskOutput: *poll
  AgentOutputTool: *poll
  "*bash_output": *poll
  "*task_output": *poll
  "*command_status": *poll
  "*read_process_output": *poll
  "*get_terminal_output": *poll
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
  "*_wait": *wait
  "*_wait_*": *wait
  sleep: *wait
  Sleep: *wait
  "*_sleep": *wait
  # Going from page to page.
  "*click*": &browse {role: browse}
  "*Click*": *browse
  "*navigate*": *browse
  "*":
    when:
      - {arguments: {command: &sleeps {regex: '(?im)(^|[;&|(''"]|\bdo|\bthen)\s*(start-|time\.)?sleep[ (](-s\w* )?[0-9.]*[1-9]'}}, role: wait}
      - {arguments: {cmd: *sleeps}, role: wait}
      - {arguments: {code: *sleeps}, role: wait}
      - {arguments: {script: *sleeps}, role: wait}
      - {arguments: {keystrokes: *sleeps}, role: wait}
      - {arguments: {action.*: wait}, role: wait}
      - {arguments: {action.*: [key, keypress, "press", press_key, poll]}, role: poll}
      - {arguments: {action.*: ["*click", navigate]}, role: browse}
      - {arguments: {key: &moves {regex: '(?i)^(shift\+)?(tab|backspace|(arrow|page_?)?(up|down|left|right))$'}}, role: poll}
      - {arguments: {keys: *moves}, role: poll}
      # Empty input to a terminal only asks for more output.
      - {arguments: {command: &blank {regex: '^\s*$'}}, role: poll}
      - {arguments: {keystrokes: *blank}, role: poll}
      - {arguments: {chars: *blank}, role: poll}
      - {arguments: {input: *blank}, role: poll}
      - {arguments: {stdin: *blank}, role: poll}
