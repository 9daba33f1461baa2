# docs/agent.md says how to fill this in, and how far it has been checked.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: caliper-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: caliper-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: caliper-agent
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: caliper:0.1.0
          args:
            - agent
            - --store=$(STORE)
            - --host=$(NODE)
            - --spool=/var/lib/caliper
            - --listen=$(POD_IP):9464
            - --max-cpu=5%
            - --max-memory=200MB
          env:
            - name: STORE
              value: s3://BUCKET/PREFIX
            - name: NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: CALIPER_HOST_ROOT
              value: /host
          envFrom:
            # AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, and AWS_REGION or AWS_ENDPOINT_URL.
            - secretRef:
                name: caliper-s3
          ports:
            - name: metrics
              containerPort: 9464
          resources:
            requests:
              cpu: 20m
              memory: 200Mi
            limits:
              memory: 512Mi
          securityContext:
            # Kubernetes has no other way to give a container the node's cgroup namespace, without
            # which samples have no container and no pod.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: spool
              mountPath: /var/lib/caliper
            - name: logs
              mountPath: /host/var/log
              readOnly: true
      volumes:
        - name: spool
          hostPath:
            path: /var/lib/caliper
            type: DirectoryOrCreate
        # Only for the names in it, which tell the pods.
        - name: logs
          hostPath:
            path: /var/log
            type: Directory
