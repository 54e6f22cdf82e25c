- id: kubetend-check
  name: kubetend check
  description: Checks the repository's manifests as the cluster would get them.
  entry: kubetend check -f .
  language: python
  files: (\.(ya?ml|json)|(^|/)Kustomization)$
  pass_filenames: false
