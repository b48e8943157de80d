{{- $name := include "fusewright.router" . }}
{{- $router := .Values.router }}
{{- $shared := and .Values.postgresql.host (eq $router.storage.accessMode "ReadWriteMany") }}
{{- if and (gt (int $router.replicas) 1) (not $shared) }}
{{- fail "several routers need postgresql.host, and router.storage.accessMode ReadWriteMany" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "fusewright.labels" . | nindent 4 }}
spec:
  replicas: {{ $router.replicas }}
  strategy:
    type: {{ if $shared }}RollingUpdate{{ else }}Recreate{{ end }}
  selector:
    matchLabels:
      {{- include "fusewright.labels" . | nindent 6 }}
      app.kubernetes.io/component: router
  template:
    metadata:
      labels:
        {{- include "fusewright.labels" . | nindent 8 }}
        app.kubernetes.io/component: router
    spec:
      {{- include "fusewright.podSettings" . | nindent 6 }}
      containers:
        - name: router
          image: {{ $router.image | quote }}
          args:
            - serve
            - --no-worker
            - --listen=0.0.0.0:8470
            - --data-dir=/data/router
            - --lease={{ $router.leaseSeconds }}
            - --max-attempts={{ $router.maxAttempts }}
            - --keep-days={{ $router.keepDays }}
            - --allow-host={{ $name }}
            - --allow-host={{ $name }}.{{ .Release.Namespace }}.svc
            - --allow-host={{ $name }}.{{ .Release.Namespace }}.svc.cluster.local
            {{- range $router.hosts }}
            - {{ printf "--allow-host=%s" . | quote }}
            {{- end }}
            {{- if $router.tlsSecret }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- else }}
            - --plain-http
            {{- end }}
          env:
            - name: FUSEWRIGHT_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ .Values.tokenSecret | quote }}, key: admin-token}
            - name: FUSEWRIGHT_WORKER_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ .Values.tokenSecret | quote }}, key: worker-token}
            {{- with .Values.postgresql }}
            {{- if .host }}
            - {name: FUSEWRIGHT_DATABASE, value: "postgresql://"}
            - {name: PGHOST, value: {{ .host | quote }}}
            - {name: PGPORT, value: {{ .port | quote }}}
            - {name: PGDATABASE, value: {{ .database | quote }}}
            - {name: PGUSER, value: {{ .user | quote }}}
            - {name: PGSSLMODE, value: {{ .sslMode | quote }}}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {{ toJson .passwordSecret }}
            {{- end }}
            {{- end }}
          ports:
            - {name: api, containerPort: 8470}
          readinessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ if $router.tlsSecret }}HTTPS{{ else }}HTTP{{ end }}}
            periodSeconds: 5
          {{- /* Not /healthz: a router rides out its database's restart, and should not be killed for it. */}}
          livenessProbe:
            tcpSocket: {port: api}
          resources: {{ toJson $router.resources }}
          {{- include "fusewright.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- if $router.tlsSecret }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: {{ $router.storage.existingClaim | default $name | quote }}}
        {{- if $router.tlsSecret }}
        - name: tls
          secret: {secretName: {{ $router.tlsSecret | quote }}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "fusewright.labels" . | nindent 4 }}
spec:
  type: {{ $router.service.type }}
  selector:
    {{- include "fusewright.labels" . | nindent 4 }}
    app.kubernetes.io/component: router
  ports:
    - {name: api, port: {{ $router.service.port }}, targetPort: api}
{{- if not $router.storage.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  labels: {{- include "fusewright.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ $router.storage.accessMode }}]
  {{- with $router.storage.className }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ $router.storage.size | quote }}}
{{- end }}
