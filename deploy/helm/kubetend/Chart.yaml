apiVersion: v2
name: kubetend
description: Celery workers that tend volumes, Gateway statuses, tenant Ingresses, etcd and Service routing
type: application
version: 0.3.0
appVersion: "0.3.0"
