class Matcher:
    """Matches the cheapest rival, and now and then tries the next price up."""

    def __init__(self, market, rng):
        self.prices, self.rng = list(market.prices), rng

    def price(self, observation):
        if not observation.rival_prices:
            return self.prices[20]
        higher = [price for price in self.prices if price > min(observation.rival_prices)]
        return higher[0] if higher and self.rng.random() < 0.1 else min(observation.rival_prices)
