# Policies that the API server and stock:cel have to agree on. Each is the `spec` of a policy, beside its `name`.
# `show` stands for a validation that fails with that expression's text. `fails` says that an error is the point.
name: a label is required
validations:
  - expression: >-
      has(object.metadata.labels.team)
    message: Name a team.
---
name: a missing label is an error
validations:
  - expression: >-
      object.metadata.labels.team == 'ml'
---
name: a missing map is an error
validations:
  - expression: >-
      has(object.metadata.annotations.source)
---
name: a map may be tested for
validations:
  - expression: >-
      has(object.metadata.annotations) && 'allow' in object.metadata.annotations
---
name: no latest
validations:
  - expression: >-
      object.spec.containers.all(c, c.image.contains(':') && !c.image.endsWith(':latest'))
---
name: one registry
validations:
  - expression: >-
      (object.spec.containers + object.spec.?initContainers.orValue([])).all(c, c.image.startsWith('registry.example/'))
---
name: exactly one port
validations:
  - expression: >-
      object.spec.containers.exists_one(c, has(c.ports))
---
name: no password in a variable
validations:
  - expression: >-
      !object.spec.containers.exists(c, has(c.env) && c.env.exists(e, e.name == 'PASSWORD' && has(e.value)))
---
name: an error gives way to true
validations:
  - expression: >-
      object.spec.nothing == 1 || size(object.spec.containers) == 2
---
name: an error gives way to false
validations:
  - expression: >-
      object.spec.containers.all(c, c.resources.limits.cpu == '2')
---
name: a deadline
validations:
  - expression: >-
      object.spec.?activeDeadlineSeconds.orValue(9999) + 1 <= 3600.5
---
name: flags that are false are left out
validations:
  - expression: >-
      !has(object.spec.hostNetwork) && object.spec.containers.all(c, !has(c.tty))
---
name: whole objects compare
validations:
  - expression: >-
      object.spec.securityContext == {'runAsUser': dyn(1000), 'runAsNonRoot': dyn(true)}
---
name: a reason
validations:
  - expression: >-
      size(object.spec.containers) == 1
    message: One container.
    reason: Forbidden
---
name: a blank message gives way
validations:
  - expression: >-
      false
    message: Fixed.
    messageExpression: "' '"
---
name: a failed message gives way
validations:
  - expression: >-
      false
    message: Fixed.
    messageExpression: "'team ' + object.metadata.labels.team"
---
name: the first refusal is told
validations:
  - {expression: "size(object.spec.containers) == 1", message: First.}
  - {expression: "false", message: Second.}
---
name: errors may be ignored
failurePolicy: Ignore
validations:
  - {expression: "object.spec.nodeSelector.pool == 'web'"}
  - {expression: "size(object.spec.containers) == 1"}
---
name: conditions choose pods
validations:
  - expression: >-
      false
matchConditions: [{name: not-exempt, expression: "!has(object.metadata.labels.exempt)"}]
---
name: a false condition outweighs an error
validations:
  - expression: >-
      false
matchConditions:
  - {name: pool, expression: "object.spec.nodeSelector.pool == 'batch'"}
  - {name: team, expression: "has(object.metadata.labels.team)"}
---
name: variables are lazy and build on each other
validations:
  - expression: >-
      !variables.placed || variables.shout == 'BATCH'
variables:
  - {name: placed, expression: "has(object.spec.nodeSelector)"}
  - {name: pool, expression: "object.spec.nodeSelector.pool"}
  - {name: shout, expression: "variables.pool.upperAscii()"}
---
name: a variable's error counts where it is read
validations:
  - expression: >-
      variables.pool == 'batch'
variables: [{name: pool, expression: "object.spec.nodeSelector.pool"}]
---
name: an object selector
validations:
  - expression: >-
      false
matchConstraints:
  resourceRules: [{apiGroups: ["", apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, deployments]}]
  objectSelector:
    matchExpressions: [{key: team, operator: Exists}, {key: tier, operator: NotIn, values: [batch]}]
---
name: a namespace selector
validations:
  - expression: >-
      false
matchConstraints:
  namespaceSelector: {matchLabels: {stage: production}}
---
name: pods by name
validations:
  - expression: >-
      false
matchConstraints:
  resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]
  excludeResourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], resourceNames: [pod-1]}]
---
name: parameters
validations:
  - expression: >-
      size(object.spec.containers) <= int(params.data.most)
paramKind: {apiVersion: v1, kind: ConfigMap}
params: {data: {most: "1"}}
---
name: the request
show: >-
  [string(request.operation),
  string(request.name),
  string(request.namespace == object.metadata.namespace),
  string(request.kind.kind),
  string(request.resource.resource),
  string(oldObject == null),
  string(object.kind),
  string(object.apiVersion)].join(' ')
---
name: the namespace
show: >-
  [string(namespaceObject.metadata.name == namespaceObject.metadata.labels['kubernetes.io/metadata.name']),
  string(namespaceObject.metadata.?labels.stage.orValue('none'))].join(' ')
---
name: labels are only the author's
show: >-
  string(size(object.metadata.labels)) + string(has(object.metadata.annotations))
---
name: containers have their real names
show: >-
  object.spec.containers.map(c, c.name + c.?env.orValue([]).map(e,
  e.?valueFrom.resourceFieldRef.containerName.orValue('-')).join()).join(' ')
  + object.metadata.?annotations[?'kubectl.kubernetes.io/default-container'].orValue('')
---
name: a pod has its defaults
show: >-
  [string(object.spec.restartPolicy),
  string(object.spec.dnsPolicy),
  string(object.spec.serviceAccountName),
  string(object.spec.terminationGracePeriodSeconds),
  string(size(object.spec.securityContext)),
  string(object.spec.schedulerName)].join(' ')
---
name: a container has its defaults
show: >-
  object.spec.containers.map(c, [string(c.imagePullPolicy), string(size(c.resources)), string(has(c.env)),
  string(c.?ports[0].protocol.orValue('-')), string(c.?readinessProbe.httpGet.path.orValue('-')),
  string(c.?readinessProbe.periodSeconds.orValue(0)), string(c.?volumeMounts[0].readOnly.hasValue()),
  string(c.?env.orValue([]).filter(e, has(e.value)).size())].join(',')).join(' ')
---
name: amounts are canonical
show: >-
  '-' + object.spec.containers.map(c, ['requests', 'limits'].map(side,
  ['cpu', 'memory'].map(name, c.resources[?side][?name].orValue('-')).join('/')).join(',')).join(' ')
---
name: arithmetic
show: >-
  [string(7 / 2),
  string(-7 % 3),
  string(1.5 * 2.25),
  string(5u + 2u),
  string(int('12') + int(3.9)),
  string(double(1) / 4.0),
  string(1 < 1.5),
  string(size('größe')),
  string(size(b'größe')),
  string(type(1) == int),
  string(type(object.spec) == map)].join(' ')
---
name: overflow is an error
validations:
  - expression: >-
      9223372036854775807 + size(object.spec.containers) > 0
fails: true
---
name: text and numbers do not add
validations:
  - expression: >-
      dyn(object.metadata.name) + 1 == 2
fails: true
---
name: times
show: >-
  [string(duration('1h30m').getMinutes()),
  string(duration('90s') > duration('1m')),
  string(timestamp('2026-03-01T23:30:00Z').getHours('Europe/Berlin')),
  string(timestamp('2026-03-01T23:30:00Z').getDayOfWeek()),
  string(timestamp('2026-03-01T00:00:00Z') + duration('36h')),
  string(duration('1m30s'))].join(' ')
---
name: optionals
show: >-
  [string(object.metadata.?labels.team.orValue('none')),
  string(object.metadata.?labels.tier.or(optional.of('other')).value()),
  string(object.metadata.?labels.team.optMap(t, size(t)).orValue(0)),
  string(object.metadata.?labels.team.optFlatMap(t, object.metadata.labels[?t]).hasValue()),
  string(optional.ofNonZeroValue('').hasValue()),
  string(size([?object.metadata.?labels.team, ?optional.none()])),
  string(size({?'a': object.metadata.?labels.team}))].join(' ')
---
name: optionals of lists
show: >-
  [string(object.spec.containers.first().value().name),
  string(object.spec.containers.last().value().name),
  string([].first().hasValue()),
  string(optional.unwrap([optional.of(1), optional.none()]).size()),
  string([optional.of(1), optional.none()].unwrapOpt().size())].join(' ')
---
name: two-variable comprehensions
show: >-
  [string(object.spec.containers.all(i, c, i == 0 || c.name != 'web')),
  string(object.metadata.labels.exists(k, v, v == 'ml')),
  string(object.spec.containers.existsOne(i, c, i > 0)),
  string(object.spec.containers.transformList(i, c, string(i) + c.name).join()),
  string({'a': 1, 'b': 2}.transformMap(k, v, v > 1, v * 10).b),
  string(['x', 'y'].transformMapEntry(i, v, {v: i}).y)].join(' ')
---
name: strings
show: >-
  [string('hello'.charAt(1)),
  string('hello'.indexOf('l')),
  string('hello'.lastIndexOf('l')),
  string('hello'.indexOf('l', 3)),
  string('HeLLo'.lowerAscii()),
  string('a-b-c'.replace('-', '+', 1)),
  string('a,b,c'.split(',', 2)[1]),
  string('größe'.substring(2, 4)),
  string('  a '.trim()),
  string(strings.quote('a"b'))].join(' ')
---
name: formats of text
show: >-
  '%s has %d containers, %.2f%% of %x, %s'.format([object.metadata.name, size(object.spec.containers), 12.345, 255, true])
---
name: a substring past the end is an error
validations:
  - expression: >-
      object.metadata.name.substring(99) == ''
fails: true
---
name: lists of Kubernetes
show: >-
  [string([1, 2, 2].isSorted()),
  string(['b', 'a'].isSorted()),
  string([1, 2, 3].sum()),
  string([0.5, 0.25].sum()),
  string([duration('1s'), duration('1m')].sum()),
  string([3, 1, 2].min()),
  string(['a', 'c', 'b'].max()),
  string([1, 2, 1].indexOf(1)),
  string([1, 2, 1].lastIndexOf(1)),
  string(['a'].indexOf('b'))].join(' ')
---
name: an empty list has no minimum
validations:
  - expression: >-
      object.spec.containers.filter(c, has(c.ports)).map(c, size(c.ports)).min() == 1
---
name: sets
show: >-
  [string(sets.contains([1, 2, 3], [2, 2])),
  string(sets.equivalent([1, 2], [2, 1, 1])),
  string(sets.intersects(object.spec.containers.map(c, c.name), ['web', 'db']))].join(' ')
---
name: a pattern
validations:
  - expression: >-
      object.metadata.?labels.team.orValue('x').matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
---
name: finding patterns
show: >-
  [string(object.spec.containers[0].image.find('[0-9]+')),
  string('a1b22c333'.findAll('[0-9]+').join('+')),
  string('a1b22c333'.findAll('[0-9]+', 2).size()),
  string('abc'.find('x') == ''),
  string(matches('abc', '(?i)^ABC$'))].join(' ')
---
name: patterns in the syntax of Go
show: >-
  [string('a-b.c'.matches(r'^[\w-.]+$')),
  string('[x]'.matches(r'^[[\]x]+$')),
  string('a{b}'.matches(r'a{b}')),
  string('a.b'.matches(r'^\Qa.b\E$')),
  string('axb'.matches(r'^\Qa.b\E$')),
  string('&'.matches(r'^[a&&b]$')),
  string('٣'.matches(r'\d')),
  string('-'.matches(r'^[a-z-_]$')),
  string('A'.matches(r'^[a-z-_]$')),
  string('a<b'.matches(r'a\<b')),
  string('ab'.matches(r'^[[:alpha:]]{2}$')),
  string(']'.matches(r'^[]a]$')),
  string(','.matches(r'^[+--]$'))].join(' ')
---
name: a limit on memory
validations:
  - expression: >-
      object.spec.containers.all(c, quantity(c.resources.?limits.memory.orValue('0')).isLessThan(quantity('1Gi')))
---
name: quantities
show: >-
  [string(quantity('1.5Gi').compareTo(quantity('1536Mi'))),
  string(quantity('200M') == quantity('0.2G')),
  string(quantity('1e3').asInteger()),
  string(quantity('2Ki').add(2).sub(quantity('1k')).asInteger()),
  string(quantity('250m').asApproximateFloat()),
  string(quantity('1n').isGreaterThan(quantity('0'))),
  string(sign(quantity('-3'))),
  string(quantity('1.5k').asInteger())].join(' ')
---
name: integers among quantities
show: >-
  [string(quantity('1').isInteger()),
  string(quantity('1000m').isInteger()),
  string(quantity('1.0').isInteger()),
  string(quantity('1.5Gi').isInteger()),
  string(quantity('1Gi').isInteger()),
  string(quantity('50k').isInteger()),
  string(quantity('1.5M').isInteger()),
  string(quantity('9Ei').isInteger()),
  string(quantity('10E').isInteger()),
  string(quantity('0').isInteger()),
  string(quantity('0.0').isInteger()),
  string(quantity('1Pi').isInteger()),
  string(quantity('100Ti').isInteger()),
  string(quantity('2Ti').isInteger())].join(' ')
---
name: what is a quantity
show: >-
  [string(isQuantity('1')),
  string(isQuantity('')),
  string(isQuantity('1K')),
  string(isQuantity('1Ki')),
  string(isQuantity('.5')),
  string(isQuantity('5.')),
  string(isQuantity('1.2.3')),
  string(isQuantity('Mi')),
  string(isQuantity('+1')),
  string(isQuantity('-1m')),
  string(isQuantity('1e')),
  string(isQuantity('1E')),
  string(isQuantity('1e-3')),
  string(isQuantity('1 Gi')),
  string(isQuantity('1gi')),
  string(isQuantity('0x10'))].join(' ')
---
name: urls
show: >-
  [string(url('https://me@git.example:8443/a b/c%2Fd?ref=main&ref=x+y&z#top').getScheme()),
  string(url('https://me@git.example:8443/a b/c%2Fd?ref=main&ref=x+y&z#top').getHost()),
  string(url('https://me@git.example:8443/a b/c%2Fd?ref=main&ref=x+y&z#top').getHostname()),
  string(url('https://me@git.example:8443/a b/c%2Fd?ref=main&ref=x+y&z#top').getPort()),
  string(url('https://me@git.example:8443/a b/c%2Fd?ref=main&ref=x+y&z#top').getQuery().ref.join('|')),
  string(url('https://me@git.example:8443/a b/c%2Fd?ref=main&ref=x+y&z#top').getQuery().z[0] == ''),
  string(url('http://[::1]:80/').getHostname()),
  string(url('/a b/é').getEscapedPath()),
  string(url('/a%2Fb').getEscapedPath()),
  string(url('HTTP://Example.com').getScheme() + url('HTTP://Example.com').getHost())].join(' ')
---
name: what is a url
show: >-
  [string(isURL('https://a.example')),
  string(isURL('/path')),
  string(isURL('a.example')),
  string(isURL('../a')),
  string(isURL('')),
  string(isURL('mailto:a@b')),
  string(isURL('https://a:b/')),
  string(isURL('https://a b/')),
  string(isURL('https://a/%zz')),
  string(isURL('https://[::1')),
  string(isURL('file:///etc')),
  string(isURL('git@host:a/b')),
  string(isURL(object.metadata.?annotations.source.orValue('')))].join(' ')
---
name: addresses
show: >-
  [string(ip('10.0.0.1').family()),
  string(isIP('10.0.0.01')),
  string(ip('::1').isLoopback()),
  string(ip.isCanonical('2001:DB8::1')),
  string(ip('169.254.0.1').isLinkLocalUnicast()),
  string(ip('0.0.0.0').isUnspecified()),
  string(ip('8.8.8.8').isGlobalUnicast()),
  string(ip('2001:db8:0::1')),
  string(isIP('::ffff:1.2.3.4'))].join(' ')
---
name: networks
show: >-
  [string(cidr('10.1.2.3/16').masked()),
  string(cidr('10.0.0.0/8').containsCIDR(object.metadata.?annotations.allow.orValue('0.0.0.0/0'))),
  string(cidr('10.0.0.0/8').prefixLength()),
  string(isCIDR('10.0.0.0/33')),
  string(cidr('10.1.2.3/8').ip()),
  string(object.spec.?hostAliases.orValue([]).filter(a, cidr('192.168.0.0/16').containsIP(a.ip)).size())].join(' ')
---
name: versions
show: >-
  [string(semver('1.2.3').minor()),
  string(semver('1.0.0-rc.1').isLessThan(semver('1.0.0'))),
  string(semver('1.0.0+a').compareTo(semver('1.0.0+b'))),
  string(semver('v1.02', true) == semver('1.2.0')),
  string(semver('10.0.0').isGreaterThan(semver('9.0.0'))),
  string(semver(object.metadata.labels[?'app.kubernetes.io/version'].orValue('0.0.9')).patch()),
  string(isSemver('v1.0.0')),
  string(isSemver('1.0')),
  string(isSemver('1', true)),
  string(isSemver('01.0.00', true)),
  string(isSemver('1.0-rc', true)),
  string(isSemver('latest', true))].join(' ')
---
name: named formats
show: >-
  [string(format.dns1123Label().validate('a-1').hasValue()),
  string(format.dns1123Label().validate('A').hasValue()),
  string(format.dns1035Label().validate('1a').hasValue()),
  string(format.dns1123Subdomain().validate('a.b').hasValue()),
  string(format.dns1123Subdomain().validate('a..b').hasValue()),
  string(format.dns1123LabelPrefix().validate('a-').hasValue()),
  string(format.qualifiedName().validate('a.io/B_c').hasValue()),
  string(format.qualifiedName().validate('a/b/c').hasValue()),
  string(format.labelValue().validate('').hasValue()),
  string(format.labelValue().validate('-a').hasValue()),
  string(format.uri().validate('a').hasValue()),
  string(format.uuid().validate('123e4567-e89b-12d3-a456-426614174000').hasValue()),
  string(format.uuid().validate('123').hasValue()),
  string(format.byte().validate('aGk=').hasValue()),
  string(format.byte().validate('!').hasValue()),
  string(format.date().validate('2026-02-30').hasValue()),
  string(format.datetime().validate('2026-02-03T04:05:06Z').hasValue()),
  string(format.named('uuid').hasValue()),
  string(format.named('nothing').hasValue())].join(' ')
---
name: a label is set
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{metadata: Object.metadata{labels: {'team': 'platform', 'size': string(size(object.spec.containers))}}}
---
name: an annotation is computed
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{metadata: Object.metadata{annotations: {'example.com/' + object.metadata.name: object.spec.containers[0].name}}}
---
name: every container is hardened
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{containers: object.spec.containers.map(c, Object.spec.containers{name: c.name,
        securityContext: Object.spec.containers.securityContext{readOnlyRootFilesystem: true}})}}
---
name: requests get a default
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{containers: object.spec.containers.filter(c, !has(c.resources.requests)).map(c,
        Object.spec.containers{name: c.name, resources: Object.spec.containers.resources{requests: {'cpu': '50m'}}})}}
---
name: images are mirrored
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{containers: object.spec.containers.map(c,
        Object.spec.containers{name: c.name, image: 'mirror.example/' + c.image})}}
---
name: variables merge by name
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{containers: [Object.spec.containers{name: object.spec.containers[0].name, env: [
        Object.spec.containers.env{name: 'FIRST', value: '1'}, Object.spec.containers.env{name: 'MODE', value: 'slow'}]}]}}
---
name: a sidecar is added
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{initContainers: [Object.spec.initContainers{name: 'mesh', image: 'mesh:1', restartPolicy: 'Always'}]}}
---
name: an item goes before a named one
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{containers: [Object.spec.containers{name: 'first', image: 'first:1'},
        Object.spec.containers{name: object.spec.containers[0].name}]}}
---
name: a container is named outright
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{containers: [Object.spec.containers{name: 'web', workingDir: '/srv'}]}}
matchConditions: [{name: web, expression: "object.spec.containers.exists(c, c.name == 'web')"}]
---
name: a volume is mounted
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{volumes: [Object.spec.volumes{name: 'tmp', emptyDir: Object.spec.volumes.emptyDir{}}],
        containers: object.spec.containers.map(c, Object.spec.containers{name: c.name,
        volumeMounts: [Object.spec.containers.volumeMounts{name: 'tmp', mountPath: '/tmp'}]})}}
---
name: ports merge by number
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{containers: [Object.spec.containers{name: object.spec.containers[0].name, ports: [
        Object.spec.containers.ports{containerPort: 8080, name: 'web'}, Object.spec.containers.ports{containerPort: 9090}]}]}}
---
name: a choice of objects
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        has(object.spec.activeDeadlineSeconds) ? Object{} : Object{spec: Object.spec{activeDeadlineSeconds: 3600}}
---
name: an optional field
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{?hostname: object.metadata.?labels.tier}}
---
name: each mutation sees the one before
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{metadata: Object.metadata{labels: {'step': 'one'}}}
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{metadata: Object.metadata{labels: {'step': variables.step + '-two'}}}
variables: [{name: step, expression: "object.metadata.?labels.step.orValue('none')"}]
---
name: an atomic list is refused
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{tolerations: [Object.spec.tolerations{key: 'a', operator: 'Exists'}]}}
fails: true
---
name: an atomic map is refused
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{nodeSelector: {'pool': 'a'}}}
fails: true
---
name: an atomic item is refused
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{imagePullSecrets: [Object.spec.imagePullSecrets{name: 'a'}]}}
fails: true
---
name: an atomic reference is refused
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{containers: [Object.spec.containers{name: object.spec.containers[0].name, env: [Object.spec.containers.env{name: 'A',
        valueFrom: Object.spec.containers.env.valueFrom{fieldRef: Object.spec.containers.env.valueFrom.fieldRef{fieldPath: 'metadata.name'}}}]}]}}
fails: true
---
name: a toleration is added
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        has(object.spec.tolerations)
        ? [JSONPatch{op: 'add', path: '/spec/tolerations/0', value: {'key': 'spot', 'operator': 'Exists'}}] : []
---
name: a selector is set
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'add', path: '/spec/nodeSelector', value: {'zone': 'a'}}]
---
name: a key is escaped
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey('example.com/owner'), value: 'ops'}]
---
name: a missing parent is an error
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'add', path: '/metadata/annotations/a', value: 'b'}]
---
name: a default can be replaced
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        object.spec.containers.transformList(i, c,
        JSONPatch{op: 'replace', path: '/spec/containers/' + string(i) + '/imagePullPolicy', value: 'Never'})
---
name: a field is added below a default
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'add', path: '/spec/securityContext/fsGroup', value: 2000}]
---
name: a container is put first
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'add', path: '/spec/containers/0', value: Object.spec.containers{name: 'log', image: 'log:1'}}]
---
name: a variable is appended
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'add', path: '/spec/containers/0/env/-', value: {'name': 'LAST', 'value': '1'}}]
---
name: a label is removed
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'remove', path: '/metadata/labels/team'}]
---
name: a label is moved and copied
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'copy', from: '/metadata/labels/team', path: '/metadata/labels/group'},
        JSONPatch{op: 'move', from: '/metadata/labels/team', path: '/metadata/labels/squad'}]
---
name: a failed test changes nothing
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'add', path: '/metadata/labels/seen', value: 'yes'},
        JSONPatch{op: 'test', path: '/metadata/labels/team', value: 'ml'}]
---
name: a test below a missing field
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'test', path: '/spec/nodeSelector/pool', value: 'batch'},
        JSONPatch{op: 'add', path: '/metadata/labels/seen', value: 'yes'}]
---
name: a failed mutation may be ignored
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'remove', path: '/spec/nodeSelector'}]
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{metadata: Object.metadata{labels: {'after': 'yes'}}}
failurePolicy: Ignore
---
name: a toleration is appended to the default ones
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'add', path: '/spec/tolerations/-', value: {'key': 'spot', 'operator': 'Exists'}}]
---
name: items change places
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'move', from: '/spec/containers/1', path: '/spec/containers/0'}]
---
name: even a new container can have no atomic list
fails: true
mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{initContainers: [Object.spec.initContainers{name: 'a', image: 'a:1', args: ['b']}]}}
