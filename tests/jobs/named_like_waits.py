"""Pure computation in functions whose names sound like waiting. Every 10th step does more, in
price_barrier_option.
"""

import truth


def sync_device_state():
    total = 0
    for n in range(200_000):
        total += n % 7


def price_barrier_option():
    total = 0
    for n in range(1_500_000):
        total += n % 7


for index in range(201):
    truth.mark()
    sync_device_state()
    if index % 10 == 9:
        price_barrier_option()
