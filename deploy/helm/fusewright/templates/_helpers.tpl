{{- define "fusewright.router" -}}
{{ .Release.Name | trunc 50 | trimSuffix "-" }}-router
{{- end }}

{{- define "fusewright.labels" -}}
app.kubernetes.io/name: fusewright
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fusewright.podSettings" -}}
automountServiceAccountToken: false
{{- /* A Service named "fusewright" would otherwise set FUSEWRIGHT_* variables. */}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "fusewright.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}
