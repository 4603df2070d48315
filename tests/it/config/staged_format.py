"""A test format for rlit's own tests, in the manner of SYCL's end-to-end suite.

It decides REQUIRES and UNSUPPORTED for its device, replaces `%{run}`, and has the stages
`-Dtest-mode=build-only` and `run-only`. While it only builds, unlisted features are undecided.
"""

import lit.formats
import lit.Test
import lit.TestRunner
from lit.BooleanExpression import BooleanExpression

DEVICE_FEATURES = {"gpu", "aspect-fp64"}
BUILD_FEATURES = {"true", "false", "linux", "windows"}


class Noting(BooleanExpression):
    undecided = False

    def parseMATCH(self):
        self.undecided |= self.token not in BUILD_FEATURES
        super().parseMATCH()


class Staged(lit.formats.ShTest):
    def execute(self, test, lit_config):
        mode = lit_config.params.get("test-mode", "full")
        found = lit.TestRunner._parseKeywords(test.getSourcePath())
        test.xfails += found["XFAIL:"] or []
        test.allowed_retries = (found["ALLOW_RETRIES:"] or [0])[0]
        conditions = [(it, True) for it in test.requires + (found["REQUIRES:"] or [])]
        conditions += [(it, False) for it in test.unsupported + (found["UNSUPPORTED:"] or [])]
        for text, wanted in conditions:
            parser = Noting(text, test.config.available_features | DEVICE_FEATURES)
            if parser.parseAll() != wanted and not (mode == "build-only" and parser.undecided):
                return lit.Test.Result(lit.Test.UNSUPPORTED, "no device suits it")

        def is_in_stage(line):
            runs = "%{run}" in getattr(line, "command", line)
            return mode != ("build-only" if runs else "run-only")

        folder, base = lit.TestRunner.getTempPaths(test)
        substitutions = lit.TestRunner.getDefaultSubstitutions(test, folder, base)
        substitutions.append(("%{run}", "env SELECTOR=gpu"))
        script = list(filter(is_in_stage, found["RUN:"]))
        script = lit.TestRunner.applySubstitutions(script, substitutions)
        return lit.TestRunner._runShTest(test, lit_config, mode == "run-only", script, base)
