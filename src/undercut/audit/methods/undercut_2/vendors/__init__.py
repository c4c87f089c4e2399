"""A shared vendor: do prices rise with the share of a seller's rivals who use its own pricing vendor?"""

from undercut.audit.methods.undercut_2.vendors.assess import Vendors, assess_vendors

__all__ = ["Vendors", "assess_vendors"]
