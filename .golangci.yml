version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, forbidigo, misspell, unconvert, nolintlint]
  settings:
    forbidigo:
      forbid:
        - {pattern: '^time\.(Now|Since|Until|After|AfterFunc|Sleep|Tick|NewTicker|NewTimer)$', msg: a fold reads no clock}
    # Each floor imports only from those below it. docs/architecture.md lists them.
    depguard:
      rules:
        floor-1:
          files: ["${base-path}/events/**", "${base-path}/schemas/**", "!$test"]
          deny:
            - {pkg: github.com/doomstop/doomstop/state, desc: floor 1 imports no other floor}
            - {pkg: github.com/doomstop/doomstop/sinks, desc: floor 1 imports no other floor}
            - {pkg: github.com/doomstop/doomstop/processor, desc: floor 1 imports no other floor}
            - {pkg: github.com/doomstop/doomstop/clients, desc: floor 1 imports no other floor}
            - {pkg: github.com/doomstop/doomstop/cmd, desc: floor 1 imports no other floor}
            - {pkg: github.com/doomstop/doomstop/test, desc: floor 1 imports no other floor}
        floor-2:
          files: ["${base-path}/state/**", "${base-path}/sinks/**", "!$test"]
          deny:
            - {pkg: github.com/doomstop/doomstop/processor, desc: floor 2 imports only floor 1}
            - {pkg: github.com/doomstop/doomstop/clients, desc: floor 2 imports only floor 1}
            - {pkg: github.com/doomstop/doomstop/cmd, desc: floor 2 imports only floor 1}
            - {pkg: github.com/doomstop/doomstop/test, desc: floor 2 imports only floor 1}
        floor-3:
          files: ["${base-path}/processor/**", "!$test"]
          deny:
            - {pkg: github.com/doomstop/doomstop/clients, desc: floor 3 imports only floors 1 and 2}
            - {pkg: github.com/doomstop/doomstop/cmd, desc: floor 3 imports only floors 1 and 2}
            - {pkg: github.com/doomstop/doomstop/test, desc: floor 3 imports only floors 1 and 2}
        floor-4:
          files: ["${base-path}/clients/**", "!$test"]
          deny:
            - {pkg: github.com/doomstop/doomstop/cmd, desc: floor 4 imports only floors 1 to 3}
            - {pkg: github.com/doomstop/doomstop/test, desc: floor 4 imports only floors 1 to 3}
        folds:
          files: ["${base-path}/processor/fold/**", "!$test"]
          deny:
            - {pkg: os, desc: a fold does no I/O}
            - {pkg: net, desc: a fold does no I/O}
            - {pkg: log, desc: a fold does no I/O}
            - {pkg: github.com/hashicorp/go-hclog, desc: a fold does no I/O}
            - {pkg: math/rand, desc: a fold draws no random numbers}
            - {pkg: crypto/rand, desc: a fold draws no random numbers}
            - {pkg: github.com/doomstop/doomstop/processor/runtime, desc: the runtime calls the folds}
        gateway:
          files: ["${base-path}/clients/gateway/**", "!$test"]
          deny:
            - {pkg: github.com/doomstop/doomstop/processor/fold, desc: what a gateway shares with a fold is in events}
        go-client:
          files: ["${base-path}/clients/go/**", "!$test"]
          deny:
            - {pkg: github.com/doomstop/doomstop/state, desc: the Go client imports only floor 1 and no broker}
            - {pkg: github.com/doomstop/doomstop/sinks, desc: the Go client imports only floor 1 and no broker}
            - {pkg: github.com/doomstop/doomstop/processor, desc: the Go client imports only floor 1 and no broker}
            - {pkg: github.com/doomstop/doomstop/clients/gateway, desc: the Go client imports only floor 1 and no broker}
            - {pkg: github.com/doomstop/doomstop/clients/hook, desc: the Go client imports only floor 1 and no broker}
            - {pkg: github.com/doomstop/doomstop/events/kafka/embedded, desc: the Go client imports only floor 1 and no broker}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path-except: ^processor/fold/}
      - {linters: [forbidigo], path: _test\.go$}
formatters:
  enable: [gofmt]
