"""Are prices above what competition explains? Tests against a reference period, peers and demand."""
