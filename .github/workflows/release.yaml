name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95
      - run: sudo apt-get update && sudo apt-get install --yes buildah
      - run: cargo xtask dist
      - name: Check that the tag names this version
        run: test "$(target/dist/rampmeter --version)" = "rampmeter ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: target/dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
      - run: sudo apt-get update && sudo apt-get install --yes buildah
      - name: Push images for both architectures
        run: |
          registry="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
          version="${GITHUB_REF_NAME#v}"
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          for image in operator:rampmeter wait:rampmeter-wait; do
            list="$registry/${image#*:}:$version"
            buildah manifest create "$list"
            for arch in amd64 arm64; do
              buildah manifest add "$list" "docker-archive:$arch/${image%:*}-image.tar"
            done
            buildah manifest push --all "$list" "docker://$list"
          done
          filter="$(buildah pull --quiet docker-archive:amd64/envoy-image.tar)"
          buildah push "$filter" "docker://$registry/rampmeter-envoy:$version"
      - name: Attach the binaries, the chart and the wasm files, with checksums
        run: |
          mkdir assets
          cp amd64/*.tgz amd64/*.wasm assets
          for arch in amd64 arm64; do
            cp "$arch/rampmeter" "assets/rampmeter-linux-$arch"
          done
          cd assets
          sha256sum -- * >../SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes -- * ../SHA256SUMS
