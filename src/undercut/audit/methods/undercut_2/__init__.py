"""Method undercut-2: does one firm raise its price because another just did, how often, and since when?"""

from undercut.audit.methods.undercut_2.judgement import judge

__all__ = ["judge"]
