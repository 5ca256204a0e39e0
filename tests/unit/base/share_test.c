#include "base/share.h"

#include "base/buf.h"
#include "tests/unit/support/support.h"

static size_t take_all(struct share *share)
{
    while (share_has_room(share, SUPPLY_CONNECTIONS, 1))
        share_take(share, SUPPLY_CONNECTIONS, 1);
    return share_held(share, SUPPLY_CONNECTIONS);
}

TEST(share, each_greedy_party_leaves_a_quarter_and_the_user_nothing)
{
    struct share *ann = share_open("ann"), *bob = share_open("bob");

    supply_set_limit(SUPPLY_CONNECTIONS, 1600);
    cr_assert_eq(take_all(ann), 1200);
    cr_assert_eq(take_all(bob), 300);
    cr_assert_eq(take_all(share_of_user()), 100);
    cr_assert_not(share_has_room(share_of_user(), SUPPLY_CONNECTIONS, SIZE_MAX));
    share_give_back(ann, SUPPLY_CONNECTIONS, 1200);
    cr_assert_eq(take_all(bob), 1125);
    share_give_back(bob, SUPPLY_CONNECTIONS, 1125);
    share_release(ann);
    share_release(bob);
}

TEST(share, a_caller_who_comes_back_still_holds_what_it_held)
{
    struct share *ann = share_open("ann");
    struct buf held = buf_billed(100, ann);

    buf_puts(&held, "text");
    share_release(ann);
    ann = share_open("ann");
    cr_assert_eq(share_held(ann, SUPPLY_BYTES), held.cap);
    share_release(ann);
    buf_free(&held);
}

TEST(share, counts_exactly_the_capacity_of_its_buffers)
{
    struct share *shares[] = {share_of_user(), share_of_strangers(), NULL};
    struct buf bufs[] = {buf_with_limit(20000), buf_with_limit(20000), buf_with_limit(700)};
    uint64_t seed = 1;

    for (int round = 0; round < 5000; round++) {
        struct buf *b = &bufs[seeded_below(&seed, 3)], *other = &bufs[seeded_below(&seed, 3)];
        uint32_t step = seeded_below(&seed, 8);
        size_t expected[2] = {0};

        if (step == 0) {
            buf_bill(b, shares[seeded_below(&seed, 3)]);
        } else if (step == 1) {
            secret_free(buf_take(b));
        } else if (step == 2) {
            buf_free(other);
            *other = buf_move(b);
        } else {
            buf_printf(b, "%*s", (int)seeded_below(&seed, 3000), "");
        }
        for (size_t i = 0; i < COUNT_OF(bufs); i++) {
            if (bufs[i].share != NULL)
                expected[bufs[i].share == shares[1]] += bufs[i].cap;
        }
        cr_assert_eq(share_held(shares[0], SUPPLY_BYTES), expected[0]);
        cr_assert_eq(supply_held(SUPPLY_BYTES), expected[0] + expected[1]);
    }
    for (size_t i = 0; i < COUNT_OF(bufs); i++)
        buf_free(&bufs[i]);
}
