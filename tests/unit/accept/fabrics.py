"""Made-up fabrics, as ibnetdiscover lists them."""

from collections import defaultdict


def wiring(hosts=4, rails=4, groups=1):
    """The leaf of each host's each rail, in a sound fabric."""
    return {
        (f"gpu-{group * hosts + number}", rail): f"leaf-{group}-{rail}"
        for group in range(groups)
        for number in range(hosts)
        for rail in range(rails)
    }


def swap(cables, one, other):
    return {**cables, one: cables[other], other: cables[one]}


def guid(host, rail):
    return f"a088c2{int(host.rpartition('-')[2]):08x}{rail:02x}"


def listing(cables, links=None, describe=lambda host, rail: f"{host} mlx5_{rail}", uplinks=2):
    """`links` has the rates that are not 4xNDR: by host and rail, or by leaf and the number of its uplink."""
    ids = {leaf: f"fc6a1c03{number:08x}" for number, leaf in enumerate(dict.fromkeys(cables.values()))}
    records, adapters = defaultdict(list), []
    for (host, rail), leaf in cables.items():
        link, port, own = (links or {}).get((host, rail), "4xNDR"), len(records[leaf]) + 1, guid(host, rail)
        records[leaf].append(f'[{port}]\t"H-{own}"[1]({own}) \t\t# "{describe(host, rail)}" lid 7 {link}')
        adapters.append(
            f'vendid=0x2c9\ncaguid=0x{own}\nCa\t1 "H-{own}"\t\t# "{describe(host, rail)}"\n'
            f'[1]({own}) \t"S-{ids[leaf]}"[{port}]\t\t# lid 7 lmc 0 "{leaf}" lid 2 {link}'
        )
    for number, leaf in enumerate(list(ids)):
        for uplink in range(uplinks):
            spine, link = f"spine-{number // 64}-{uplink}", (links or {}).get((leaf, uplink), "4xNDR")
            ids.setdefault(spine, f"fc6a1c04{len(ids):08x}")
            down = len(records[spine]) + 1
            records[leaf].append(f'[{200 + uplink}]\t"S-{ids[spine]}"[{down}]\t\t# "{spine}" lid 1 {link}')
            records[spine].append(f'[{down}]\t"S-{ids[leaf]}"[{200 + uplink}]\t\t# "{leaf}" lid 2 {link}')
    switches = [
        "\n".join([f'vendid=0x2c9\nSwitch\t65 "S-{ids[name]}"\t\t# "{name}" enhanced port 0 lid 2 lmc 0', *lines])
        for name, lines in records.items()
    ]
    return "\n\n".join(["#\n# Topology file\n#", *switches, *adapters]) + "\n"
