{{- $tls := .Values.router.tlsSecret }}
{{- range .Values.worker.pools }}
{{- $name := printf "%s-%s" $.Release.Name .name | trunc 52 | trimSuffix "-" }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "fusewright.labels" $ | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ .replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "fusewright.labels" $ | nindent 6 }}
      app.kubernetes.io/component: worker-{{ .name }}
  template:
    metadata:
      labels:
        {{- include "fusewright.labels" $ | nindent 8 }}
        app.kubernetes.io/component: worker-{{ .name }}
    spec:
      {{- include "fusewright.podSettings" $ | nindent 6 }}
      terminationGracePeriodSeconds: {{ $.Values.worker.drainSeconds }}
      {{- with .runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      nodeSelector: {{ .nodeSelector | default dict | toJson }}
      tolerations: {{ .tolerations | default list | toJson }}
      containers:
        {{- /* No exec probe: a job could read the token in that process's environment. */}}
        - name: worker
          image: {{ $.Values.worker.image | quote }}
          args:
            - worker
            - --router=http{{ if $tls }}s{{ end }}://{{ include "fusewright.router" $ }}:{{ $.Values.router.service.port }}
            - --work-dir=/data/worker
            - --tag=pool={{ .name }}
            {{- range $key, $value := .tags }}
            - {{ printf "--tag=%s=%v" $key $value | quote }}
            {{- end }}
            {{- if $tls }}
            - --ca-file=/tls/ca.crt
            {{- end }}
          env:
            - name: FUSEWRIGHT_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ $.Values.tokenSecret | quote }}, key: worker-token}
          resources:
            requests: {{ .requests | default dict | toJson }}
            {{- if .gpus }}
            limits: {nvidia.com/gpu: {{ .gpus | quote }}}
            {{- end }}
          {{- include "fusewright.containerSecurity" $ | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: shared-memory, mountPath: /dev/shm}
            {{- if $tls }}
            - {name: authority, mountPath: /tls, readOnly: true}
            {{- end }}
      volumes:
        - name: shared-memory
          emptyDir: {medium: Memory}
        {{- if $tls }}
        - name: authority
          secret:
            secretName: {{ $tls | quote }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .storageClassName }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .storage | default "50Gi" | quote }}}
{{- end }}
