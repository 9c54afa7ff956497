{{- if and .Values.serviceAccount.create (not .Values.sidecar.enabled) }}
{{- $annotations := deepCopy (default dict .Values.serviceAccount.annotations) }}
{{- range $key, $value := dict
  "azure.workload.identity/client-id" .Values.azureWorkloadIdentity.clientId
  "azure.workload.identity/tenant-id" .Values.azureWorkloadIdentity.tenantId
  "eks.amazonaws.com/role-arn" .Values.irsa.roleArn }}
{{- if $value }}{{ $_ := set $annotations $key $value }}{{ end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
{{ include "queuewatch.metadata" (dict "root" . "name" (include "queuewatch.serviceAccountName" .) "annotations" $annotations) }}
automountServiceAccountToken: false
{{- end }}
