# Three nodes as a StatefulSet. docs/how-to/deploy.md explains how to use this file.
apiVersion: v1
kind: Service
metadata:
  name: quorumgate-peers
spec:
  clusterIP: None
  # A node is ready only with a quorum, so peers must resolve its address before it is ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: quorumgate}
  ports:
    - {name: api, port: 7410}
    - {name: peer, port: 7411}
    - {name: gossip, port: 7412, protocol: UDP}
---
# The Service for gateways. It selects only ready nodes.
apiVersion: v1
kind: Service
metadata:
  name: quorumgate
spec:
  selector: {app.kubernetes.io/name: quorumgate}
  ports:
    - {name: api, port: 7410, appProtocol: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: quorumgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: quorumgate}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: quorumgate
spec:
  serviceName: quorumgate-peers
  replicas: 3
  # The cluster forms only when all initial members are running.
  podManagementPolicy: Parallel
  # With Parallel, a rolling update deletes a pod even while another is down. Use restart.sh.
  # The null removes the default from an existing StatefulSet, which OnDelete does not allow.
  updateStrategy: {type: OnDelete, rollingUpdate: null}
  selector:
    matchLabels: {app.kubernetes.io/name: quorumgate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: quorumgate}
    spec:
      automountServiceAccountToken: false
      # A Service named quorumgate would add QUORUMGATE_* variables, which are settings.
      enableServiceLinks: false
      # At least the preStop sleep + shutdown_timeout + 10 s.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: quorumgate}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: quorumgate}
      containers:
        - name: quorumgate
          # Replace this with the image that you built and pushed.
          image: quorumgate:latest
          args:
            - serve
            - --config=/etc/quorumgate/$(POD_NAME).config.yaml
            - --cert-file=/etc/quorumgate/$(POD_NAME).node.pem
            - --key-file=/etc/quorumgate/$(POD_NAME).node.key
            - --data-dir=/var/lib/quorumgate/data
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: api, containerPort: 7410}
            - {name: peer, containerPort: 7411}
            - {name: gossip, containerPort: 7412, protocol: UDP}
          # The API's port opens only once the state is loaded.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 300
          # Do not use /readyz: a restart does not restore a quorum.
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          lifecycle:
            # Lets the Service stop sending before the node stops listening.
            preStop:
              sleep: {seconds: 5}
          # A CPU limit would pause the leader, and cause elections.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Without subPath, so that rotated keys reach a running pod.
            - {name: settings, mountPath: /etc/quorumgate, readOnly: true}
            - {name: data, mountPath: /var/lib/quorumgate}
            # `evidence reconcile` sorts large logs here.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          secret: {secretName: quorumgate, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
