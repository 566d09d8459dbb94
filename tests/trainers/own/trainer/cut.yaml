command: python cut.py {cases} {out} {work} {seed} {share} {how}
share: 10.0
how: well
