# Generated from crds/src by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: imagescans.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    categories:
    - fleet
    kind: ImageScan
    plural: imagescans
    singular: imagescan
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".spec.image"
      name: Repository
      type: string
    - jsonPath: ".status.latestTag"
      name: Latest
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Ready\")].message"
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Follows an image's tags, so that the newest can be written to a git repository.
        properties:
          apiVersion:
            description: The object's API group and version.
            type: string
          kind:
            description: The object's kind.
            type: string
          metadata:
            type: object
          spec:
            description: Which image to follow, and how.
            properties:
              gitrepoName:
                description: The GitRepo to write to.
                type: string
              image:
                description: The image, without a tag.
                type: string
              interval:
                description: How often to list the tags, such as `15m`.
                type: string
              policy:
                description: Which tag counts as the newest.
                properties:
                  alphabetical:
                    description: By spelling.
                    nullable: true
                    properties:
                      order:
                        description: "`desc` takes the greatest tag and `asc` the smallest."
                        type: string
                    type: object
                  semver:
                    description: By version number.
                    nullable: true
                    properties:
                      range:
                        description: The range, such as `^1.2`.
                        type: string
                    type: object
                type: object
              secretRef:
                description: A Secret with the registry's credentials, in Docker's format.
                nullable: true
                properties:
                  name:
                    description: The name.
                    type: string
                type: object
              suspend:
                description: Stops the scans, and the writing of their last result.
                type: boolean
              tagName:
                description: The name by which comments in the repository's files refer to this scan.
                type: string
            type: object
          status:
            description: What the last scan found.
            properties:
              canonicalImageName:
                description: The image's name in full, with its registry.
                type: string
              conditions:
                description: "`ImageScanned` says whether the last scan worked. `Ready` also needs the GitRepo of `gitrepoName` to exist."
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last flipped.
                      type: string
                    lastUpdateTime:
                      description: When the condition last changed in any way.
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    reason:
                      description: The cause, as one word.
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: Which aspect, such as `Ready`.
                      type: string
                  type: object
                type: array
              lastScanTime:
                description: When a scan last found something else than the one before. One that finds nothing new writes nothing.
                type: string
              latestDigest:
                description: That tag's digest. Of an image for several platforms, it is that of the whole.
                type: string
              latestImage:
                description: The image with that tag.
                type: string
              latestTag:
                description: The newest tag.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
