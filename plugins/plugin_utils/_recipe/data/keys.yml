---
# The fingerprints of the vendors' signing keys, by the end of each key's address. This file holds no layers.

# NVIDIA/cuda-repo-management 2944b7a, SIGNATURES.md.
cuda/repos/*/3bf863cc.pub: [EB693B3035CD5710E231E123A4B469963BF863CC]
cuda/repos/*/D42D0685.pub: [610C7B14E068A878070DA4E99CD0A493D42D0685]
# Amazon's guide to EFA, awsdocs/amazon-ec2-user-guide 8a9cb02.
aws-efa-installer.key: [4E9091BCBB97A96B26B15E59A05480B1DD2D3CCC]
# The keys themselves, in rpm-software-management/distribution-gpg-keys 65c3eae56.
RPM-GPG-KEY-EPEL-8: [94E279EB8D8F25B21810ADF121EA45AB2F86D6A1]
RPM-GPG-KEY-EPEL-9: [FF8AD1344597106ECE813B918A3872BF3228467C]
RPM-GPG-KEY-EPEL-10: [7D8D15CBFC4E62688591FB2633D98517E37ED158]
# Second-hand. NVIDIA names these two files after their fingerprints' ends.
cuda/repos/*/8793F200.pub: [02182E60104FCDC26EAE1B8597A5D4CB8793F200]
cuda/repos/*/60DF8A40.pub: [14BAFBC7562AD710CA04E69905FBB6DA60DF8A40]
# Second-hand: several unrelated projects pin each of these.
libnvidia-container/gpgkey: [C95B321B61E88C1809C4F759DDCAE044F796ECB0]
rocm/rocm.gpg.key: [CA8BB4727A47B4D09B4EE8969386B48A1A693C5C]
doca/public_keys/nvidia-doca-*: [70454E6BF5D9C2D3B78709E8DC726C5E41B9CC50]
