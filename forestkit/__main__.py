"""`python -m forestkit` prints the version, the instruction set in use and the plugins found."""

import forestkit
from forestkit._registry import package_of


def main() -> None:
    print(f"forestkit {forestkit.__version__}")
    print(f"instruction set: {forestkit.instruction_set}")
    for registry in (forestkit.criteria._registry, forestkit.losses._registry):
        print(f"\n{registry.group}")
        for name, entries in registry.claims.items():
            try:
                registry.get(name)
                owner = registry.owner(name)
                ignored = [package_of(entry) for entry in entries if entry is not owner]
                status = package_of(owner) + (f" (reserved; ignoring {ignored})" if ignored else "")
            except forestkit.PluginError as error:
                status = f"unusable: {error}"
            print(f"  {name:<20} {status}")


if __name__ == "__main__":
    main()
