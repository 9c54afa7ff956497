# A tag vX.Y.Z publishes static binaries for amd64 and arm64, one image for both, and the chart.
#
# Set the repository variable REGISTRY to the host of a container registry. GitHub's own needs
# nothing more; another needs the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  binary:
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust and musl
        run: |
          rustup default 1.95
          sudo apt-get update
          sudo apt-get install --yes musl-tools
      - name: Build the binary and watch an outbox with it
        run: scripts/check-packages musl
      - name: Check that the tag is the binary's version, and pack it
        env:
          ARCH: ${{ matrix.arch }}
        run: |
          built=target/$(uname -m)-unknown-linux-musl/release
          "$built/queuewatch" --version | grep -Fw "queuewatch ${GITHUB_REF_NAME#v}"
          tar -czf "queuewatch-${GITHUB_REF_NAME#v}-linux-$ARCH.tar.gz" LICENSE README.md \
            -C deploy/systemd queuewatch.service -C "$PWD/$built" queuewatch
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: queuewatch-*.tar.gz
          if-no-files-found: error

  publish:
    needs: binary
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - name: Name the release
        run: |
          echo "VERSION=${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
          echo "IMAGE=${REGISTRY:?set the repository variable REGISTRY}/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - name: Push an image of those binaries
        run: |
          for arch in amd64 arm64; do
            mkdir -p "prebuilt/out/$arch"
            tar -xzf "dist/queuewatch-$VERSION-linux-$arch.tar.gz" -C "prebuilt/out/$arch" queuewatch
          done
          cp /etc/ssl/certs/ca-certificates.crt prebuilt/out/
          docker buildx build --platform linux/amd64,linux/arm64 --build-context build=prebuilt \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "$IMAGE:$VERSION" --push .
      - name: Push a chart that points at that image and at this tag's runbooks
        run: |
          runbooks=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/runbooks
          sed -i -e "s|repository: \"\"|repository: $IMAGE|" \
            -e "s|runbookBaseUrl: \"\"|runbookBaseUrl: $runbooks|" helm/queuewatch/values.yaml
          helm package helm/queuewatch --version "$VERSION" --app-version "$VERSION" --destination dist
          helm push "dist/queuewatch-$VERSION.tgz" "oci://${IMAGE%/*}/charts"
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum queuewatch-* > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
