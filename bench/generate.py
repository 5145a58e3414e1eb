"""Generates or downloads every model file ahead of time, and prints where each lies."""

from bench.networks import decoder, exported
from bench.workloads import WORKLOADS


def main() -> None:
    print(decoder.coreml_file(small=True))
    print(exported.RESNET18.coreml_file("f16"))
    for workload in WORKLOADS:
        for file in dict.fromkeys(contender.file for contender in workload.contenders):
            if file().exists():
                print(file())
        workload.expected()


if __name__ == "__main__":
    main()
