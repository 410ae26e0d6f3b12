---
# JSON Schema for a layer, and for a resource once all layers are merged.
$defs:
  scalar: {type: [string, integer, boolean, "null"]}
  words: {type: array, items: {type: string}}
  # A pattern ends in \Z, since Python's $ lets a last line feed through.
  path: {type: string, pattern: "^/[^\\s]*\\Z"}
  word: {type: string, pattern: "^[A-Za-z0-9_][\\w.@:+-]*\\Z"}
  line: {type: [string, integer], pattern: "^[ -~]*\\Z"}
  # For unit files, tmpfiles.d and modprobe.d, which expand % and join lines at a backslash.
  plain: {type: [string, integer], pattern: "^[ -$&-\\[\\]-~]*\\Z"}
  conditions:
    type: object
    additionalProperties:
      anyOf:
        - $ref: "#/$defs/scalar"
        - {type: array, items: {$ref: "#/$defs/scalar"}}
        - {type: object, additionalProperties: false, properties: {min: {type: [string, integer]}, max: {type: [string, integer]}}}
  layers: {type: array, items: {$ref: "#/$defs/layer"}}
  layer:
    type: object
    additionalProperties: false
    properties:
      name: {type: string}
      component: {enum: [kernel, shared, rdma, driver, runtime, tuning]}
      when: {$ref: "#/$defs/conditions"}
      unless: {anyOf: [$ref: "#/$defs/conditions", {type: array, items: {$ref: "#/$defs/conditions"}}]}
      set: {type: object}
      refuse: {type: string}
      note: {type: string}
      unconfirmed: {type: string}
      resources: {type: object, propertyNames: {pattern: "^[\\w-]+\\Z"}, additionalProperties: {type: [object, "null"]}}
  resource:
    type: object
    required: [type]
    unevaluatedProperties: false
    properties:
      type: {enum: [file, edit, repository, packages, installer, service, limit, sysctl, attribute, kernel_arguments, kernel_module,
                    kernel, kernel_limit, engine, cdi, probe]}
      component: {type: string}
      defer: {type: boolean}
    allOf:
      - if: {properties: {type: {enum: [file, edit]}}}
        then:
          required: [path]
          properties: {path: {$ref: "#/$defs/path"}, restart: {$ref: "#/$defs/word"}, reboot: {type: boolean},
                       run: {$ref: "#/$defs/words"}, validate: {$ref: "#/$defs/words"}}
      - if: {properties: {type: {const: file}}}
        then:
          oneOf: [required: [content], required: [source]]
          properties: {content: {type: string}, source: {type: string}, mode: {type: string, pattern: "^0[0-7]{3}\\Z"},
                       secret: {type: boolean}, early: {type: boolean}, supersedes: {$ref: "#/$defs/words"}}
      - if: {properties: {type: {const: edit}}}
        then:
          required: [lines]
          properties: {lines: {$ref: "#/$defs/words"}, comment_out: {type: string}, first: {type: boolean}, create: {type: boolean},
                       tables: {type: object, additionalProperties: {$ref: "#/$defs/words"}}}
      - if: {properties: {type: {const: repository}}}
        then:
          required: [url, keys]
          properties: {url: {type: string, pattern: "^\\S+\\Z"}, keys: {$ref: "#/$defs/words", minItems: 1}, suite: {$ref: "#/$defs/line"},
                       options: {type: object, propertyNames: {$ref: "#/$defs/word"}, additionalProperties: {$ref: "#/$defs/line"}},
                       enable: {$ref: "#/$defs/words"}, direct: {type: boolean}}
      - if: {properties: {type: {const: packages}}}
        then:
          required: [packages]
          properties:
            packages: {type: object, propertyNames: {pattern: "^\\w[\\w.+{}-]*\\Z"}, additionalProperties: {type: boolean}}
            # Sets that the host settles for each kernel.
            kernel_compiler: {type: boolean}
            for_modules: {type: object, propertyNames: {$ref: "#/$defs/word"}, additionalProperties: {type: boolean}}
            built_for: {type: string}
            driver_package: {type: string}
            displaces: {enum: [runfile, packages]}
          dependentRequired: {built_for: [driver_package]}
          patternProperties:
            ^(version|prefer|edition|found|follows|after_module|remedy|remedy_of_extras)$: {type: string}
            ^(family|core|extras|rivals|foreign|preserves|replaces|modules|rebuilds)$: {$ref: "#/$defs/words"}
            ^(hold|early|permanent|last_kernel)$: {type: boolean}
      - if: {properties: {type: {const: installer}}}
        then:
          required: [version, file, arguments, creates]
          patternProperties:
            ^(version|found|file|url|sha256|signing_key|program|creates)$: {type: string}
            ^(arguments|uninstall|modules|rebuilds|stop)$: {$ref: "#/$defs/words"}
            ^(early|direct)$: {type: boolean}
      - if: {properties: {type: {const: service}}}
        then: {required: [name], properties: {name: {$ref: "#/$defs/word"}, start: {type: boolean}, harmless: {type: boolean}}}
      - if: {properties: {type: {const: limit}}}
        then:
          required: [unit, limit, value]
          properties: {unit: {$ref: "#/$defs/word"}, limit: {enum: [MEMLOCK, STACK, NOFILE]}, value: {$ref: "#/$defs/plain"}}
      - if: {properties: {type: {const: sysctl}}}
        then:
          properties:
            settings: {type: object, propertyNames: {pattern: "^\\w[\\w-]*([./][\\w:@-]+)+\\Z"}, additionalProperties: {$ref: "#/$defs/line"}}
            optional: {$ref: "#/$defs/words"}
            at_least: {$ref: "#/$defs/words"}
      - if: {properties: {type: {const: attribute}}}
        then: {required: [glob, value], properties: {glob: {type: string, pattern: "^/sys/[^\\s%\\\\]+\\Z"}, value: {$ref: "#/$defs/plain"}}}
      - if: {properties: {type: {const: kernel_arguments}}}
        then:
          properties:
            arguments: {type: object, additionalProperties: {type: string, pattern: "^[\\w.,:=/+@% -]+\\Z"}}
            chosen: {$ref: "#/$defs/words"}
      - if: {properties: {type: {const: kernel_module}}}
        then:
          required: [name]
          properties: {name: {$ref: "#/$defs/word"},
                       options: {type: object, propertyNames: {$ref: "#/$defs/word"}, additionalProperties: {$ref: "#/$defs/plain"}},
                       version_of: {type: string}, files: {$ref: "#/$defs/words"}}
          patternProperties:
            ^(load|blacklist|optional|built|replaces_in_tree)$: {type: boolean}
      - if: {properties: {type: {const: kernel}}}
        then: {required: [release, package], properties: {release: {type: string}, package: {type: string}}}
      - if: {properties: {type: {const: kernel_limit}}}
        then:
          required: [stack, version, module, unsupported_from, remedy]
          patternProperties:
            ^(stack|version|found|module|unsupported_from|remedy)$: {type: string}
      - if: {properties: {type: {const: engine}}}
        then:
          required: [name, binary, default, cdi]
          properties: {name: {type: string}, binary: {$ref: "#/$defs/path"}, default: {type: boolean}, cdi: {type: boolean},
                       former_binary: {$ref: "#/$defs/path"}, crio_name: {type: string}, crio_monitor_env: {$ref: "#/$defs/words"}}
      - if: {properties: {type: {const: cdi}}}
        then:
          required: [path, module, generate]
          properties: {path: {$ref: "#/$defs/path"}, module: {type: string}, generate: {$ref: "#/$defs/words"},
                       kind: {type: string}, list: {$ref: "#/$defs/words"}, of_plugin: {$ref: "#/$defs/path"}}
      - if: {properties: {type: {const: probe}}}
        then:
          required: [probe]
          properties: {probe: {enum: [bound, nvidia, licence, attribute, next_boot, observed, toolkit]}}
          patternProperties:
            ^(driver|addresses|fabric|module|persistence|token|glob|value|count|what|once|problem|loaded_by|path|engine|unit|version)$: true
