# ml-pulsar as the sidecar of a standalone Pulsar. For a real cluster, copy the second container
# into your own pods. docs/install.md has the steps.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pulsar
spec:
  serviceName: pulsar
  replicas: 1
  selector:
    matchLabels: {app: pulsar}
  template:
    metadata:
      labels: {app: pulsar}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "6751"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pulsar
          image: apachepulsar/pulsar:4.2.4
          command:
            - sh
            - -c
            - >-
              bin/apply-config-from-env.py conf/standalone.conf &&
              exec bin/pulsar standalone --no-functions-worker --no-stream-storage
          env:
            - {name: PULSAR_MEM, value: "-Xmx1g -XX:MaxDirectMemorySize=1g"}
            - {name: PULSAR_PREFIX_transactionCoordinatorEnabled, value: "true"}
          lifecycle:
            # Both containers are told to stop at once, and the sidecar needs its broker to drain.
            preStop:
              exec: {command: [sleep, "30"]}
          securityContext: {runAsUser: 10000}
          volumeMounts:
            - {name: data, mountPath: /pulsar/data}

        - name: ml-pulsar
          image: ml-pulsar:0.1.0
          env:
            - {name: ML_PULSAR_SERVICE_URL, value: "pulsar://localhost:6650"}
            - {name: ML_PULSAR_WEB_SERVICE_URL, value: "http://localhost:8080"}
            # The admin API stays on loopback. This address serves only probes and metrics.
            - {name: ML_PULSAR_METRICS_LISTEN, value: "0.0.0.0:6751"}
            - {name: ML_PULSAR_ALLOWED_DIRS, value: /run/connector-secrets}
          ports:
            - {name: metrics, containerPort: 6751}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          # Leave this out in a broker's pod, or an unready sidecar takes the broker out of service.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: connector-secrets, mountPath: /run/connector-secrets, readOnly: true}
      volumes:
        - name: connector-secrets
          secret: {secretName: connector-secrets, optional: true}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
