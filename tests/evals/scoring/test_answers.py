"""The text scorers, on replies as models write them. The replies here are model-written."""

import json
from itertools import product
from unicodedata import normalize

import pytest

from assay import UsageError
from assay.evals.scoring.answers import NAMES, TextScorer

RIGHT, WRONG, UNREADABLE = "right", "wrong", "unreadable"


def verdict(scorer, output, target, row=None):
    grade = TextScorer(scorer).grade(output, target, row)
    assert "\n" not in grade.reason
    assert grade.state == "scored" or grade.value == 0
    return {1: RIGHT, 0: WRONG}[grade.value] if grade.state == "scored" else UNREADABLE


@pytest.mark.slow
def test_number_gives_every_grade_that_the_authors_of_gsm8k_gave(shared_data):
    scorer, agreed = TextScorer("number"), []
    for line in (shared_data / "gsm8k/example_model_solutions.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        for column in ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"):
            grade = scorer.grade(row[column]["solution"], row["ground_truth"])
            agreed.append(grade.value == row[column]["is_correct"])
    assert (len(agreed), sum(agreed)) == (5276, 5276)


@pytest.mark.parametrize(
    ("output", "target"),
    [
        ("It is 42!", "42"),
        ("She pays $16.00.", 16),
        ("First 3 + 4 = 7, so\n\n**Answer: 1,234,567**", "1234567"),
        ("1234567", "The sum is 12 + 5.\n#### 1,234,567"),
        (r"\[ \boxed{1{,}250} \]", 1250),
        (r"$\boxed{\$1,\!250.50}$", 1250.5),
        (r"\boxed{12\,500 \text{ km}}", 12500),
        ("12 500 €", 12500),
        ("12\u202f500", 12500),
        ("CHF 12'500", 12500),
        ("₹12,34,567", 1234567),
        ("Es sind 3,5 Liter.", 3.5),
        ("1.234,56 €", 1234.56),
        ("0,125", "1/8"),
        (r"$3{,}14$", 3.14),
        ("The roots are 1,2,3", 3),
        ("The point is (3,5)", 5),
        ("Of 5, 100 remain", 100),
        ("It falls to −7 °C.", -7),
        ("A loss: -$40", -40),
        ("A loss: $-40$", -40),
        ("x = -**3**", -3),
        (r"\boxed{- 3}", -3),
        ("It is negative 3.", -3),
        ("答案是-3。", -3),
        ("That leaves 10-3", 3),
        ("pages 10–12", 12),
        ("- 8 apples", 8),
        ("COVID-19", 19),
        ("The answer—42", 42),
        (r"\boxed{\dfrac{3}{4}}", 0.75),
        (r"$-\frac{1}{2}$", "-0.5"),
        (r"\frac{-1}{2}", "-1/2"),
        (r"\frac12", 0.5),
        (r"2\frac{1}{2} hours", 2.5),
        ("2 1/2 cups", 2.5),
        ("2½", 2.5),
        ("6/8", "3/4"),
        ("about .5", 0.5),
        ("Well...5", 5),
        ("$5/hour", 5),
        ("24 cm²", 24),
        (r"24\text{ cm}^2", 24),
        (r"\boxed{24\,\mathrm{m}^{2}}", 24),
        ("9.8 m/s^2", 9.8),
        (r"$90^\circ$", 90),
        ("44 g of CO₂", 44),
        ("44 g of CO2", 44),
        ("1.5e3", 1500),
        (r"3 \times 10^{-2}", 0.03),
        ("3 × 10⁸ m/s", 300000000),
        ("2^10", 1024),
        ("٤٢", 42),
        ("٣٫٥", 3.5),
        ("उत्तर ४२ है", 42),
        ("答えは１，２００円です", 1200),
        ("the 3rd", 3),
        ("007", 7),
        ("20%", 20),
        ("20%", 0.2),
        (r"20\%", "20 percent"),
        ("0.2", "20%"),
        ("20", "20%"),
        ("About 3.2 million people.", 3_200_000),
        ("$3.2 Million", 3.2),
        ("1,500 million", "1.5 billion"),
        ("About $45k a year.", 45_000),
        ("45000", "45K"),
        ("Net loss: -$3.2M", -3_200_000),
        ("EUR 4m", 4_000_000),
        ("£2bn", "2 billion"),
        ("7B parameters", 7e9),
        ("2 hundred thousand", 200_000),
        ("₹3.5 crore", 35_000_000),
        ("A 3-million-dollar deal", 3_000_000),
        (r"\boxed{2.4 \text{ million}}", 2_400_000),
        ("Water boils at 373K.", 373),
        ("The answer is 42.[1][2]", 42),
        ("7", ["6", "7"]),
        ("0.00001", 1e-5),
        (r"\boxed{18}" "\n\nCheck: 18 - 2 = 16, and 16 + 2 = 18", 18),
        ('{"answer": 12}', 12),
        ("12345678901234567890", "12345678901234567890"),
        ("3 x4", 4),
        ("USD12", 12),
        (r"Of 3, \text{it is}\ 12", 12),
        (r"Of 3, it is\boxed{12}", 12),
        (r"3\rightarrow12", 12),
    ],
)
def test_a_right_number(output, target):
    assert verdict("number", output, target) == RIGHT


@pytest.mark.parametrize(
    ("output", "target"),
    [
        ("25", 5),
        ("5", 25),
        ("-5", 5),
        ("5", -5),
        ("0.5", 5),
        ("3,5", 5),
        ("1,005", 5),
        ("3/5", 5),
        ("It is 5, or rather 20%", 5),
        ("It is 5. No, 42!", 5),
        ("0.2%", "20%"),
        ("3 million", "3 billion"),
        ("$45k", "$45m"),
        ("The tower is 324m tall.", 324_000_000),
        ("300 K", 300_000),
        ("45kg", 45_000),
        ("$5 T-shirts", 5e12),
        ("0.333", "1/3"),
        ("12345678901234567891", "12345678901234567890"),
    ],
)
def test_a_wrong_number(output, target):
    assert verdict("number", output, target) == WRONG


@pytest.mark.parametrize(
    "output",
    [
        "I cannot tell.",
        "2, or 1/0",
        "2, or 1e999999999",
        "2, or 9^999999999",
        pytest.param("2 " + "9" * 5000, id="long"),
        r"\boxed{\sqrt{2}}",
        r"\boxed{3\sqrt{2}}",
        r"\frac{\pi}{2}",
        r"$2\pi$",
        "√2",
    ],
)
def test_a_number_that_cannot_be_read_is_not_replaced_by_another(output):
    assert verdict("number", output, 2) == UNREADABLE


@pytest.mark.parametrize(
    "output",
    [
        "B",
        "b",
        "(B)",
        "B.",
        "**B**",
        "Ｂ",
        "[[B]]",
        "Option B",
        "ANSWER: $B$",
        "answer: b",
        "**Answer:** B",
        "**Final Answer**: **(B) Paris**",
        "__Answer__: _B_",
        "## Answer\n\nB",
        "The correct answer is:\n\n**B. Paris**",
        "The answer is B because A is too small.",
        "The answer is B, and C is a distractor.",
        "The answer is B, a prime.",
        "The answer is option B.",
        "The correct option is **B**: Paris.",
        "Answer: A\n\nWait, that is wrong.\n\nAnswer: B",
        "Answer: B\n\nThis answer is a consequence of the first law.",
        "Answer: B\n\nWhy the other answers are wrong:\nA. Too small\nC. Too large",
        "Answer: B\nA is too small.",
        "Answer: B\n\nOther choices:\nA) too small\nC) too large",
        "Answer: B. I hope that helps!",
        "Answer: B) Paris or its suburbs",
        "Answer: B - Paris",
        r"So we get $\boxed{B}$.",
        r"\[ \boxed{\text{(B)}} \]",
        r"\boxed{\textbf{(B) } 12}",
        r"The final answer is $\boxed{\text{B}}$",
        "<answer>B</answer>",
        '{"reasoning": "A is too small", "answer": "B"}',
        '```json\n{"answer": "b"}\n```',
        "B) Paris",
        "B. Paris\n\nIt has been the capital for centuries.",
        "B\n\nA is too small.",
        "A is too small, and C too large.\n\n**B**",
        "A. Too small.\nB. Fits.\nC. Too large.\n\nSo option B is correct.",
        "Option B is the best answer.",
        "I would choose B.",
        "I'd go with (B), since it fits.",
        "I think it's B.",
        "The capital of France is **B) Paris**.",
        "The capital is Paris, which is option B.",
        "The capital is Paris (B).",
        "Therefore, B.",
        "The capital is Paris (option B).",
        "It is 12, which corresponds to choice B.",
        "A is incorrect. C is incorrect. That leaves B.",
        "A catalyst lowers the barrier, so B.",
        "Option **A** is incorrect because it ignores mass. Option **B** is correct.",
        "A is tempting, but B is correct.",
        "It looks hard, but it is B.",
        "Nothing else fits, so it is B.",
        "B) is not a prime, so it is the odd one out.",
        "Answer: B\n\nYou might think the answer is A.",
        "答案：B",
        "答案是B。",
        "正解は「B」です。",
        "La respuesta correcta es B.",
        "Antwort: B",
        "Answer: B\n\nIf we meant Norway, the answer would be C.",
        "我选择B。",
        "Correct answer: ✅ B",
        "**Answer** B",
        '{"final_answer": "B"}',
        "Answer: B) C cells",
        "Answer: B) Both (A) and (C)",
        "B. A and C are correct",
        "<think>The answer is A. No, wait.</think>\n\nB",
        "**B) Paris**\n\nExplanation:\n- A) Rome is in Italy\n- C) Oslo is in Norway",
        "The likeliest city is **B. Paris**. It is on the Seine, not the Tiber.",
        "Let us check each answer:\nA) No\nB) Yes\n\nSo it is B.",
    ],
)
def test_a_choice_as_models_write_it(output):
    assert verdict("choice", output, "B") == RIGHT
    assert verdict("choice", output, "A") == WRONG


@pytest.mark.parametrize(
    ("output", "target"),
    [
        ("Answer: A, B, and C", "A,B,C"),
        ("Answer: c and a", ["A", "C"]),
        ("The answers are (A) & (C).", "AC"),
        ("ANSWER: AC", "A C"),
        ("**A**, **C**", "a, c"),
        ("Both A and C are correct.", "AC"),
        ("Answers:\n- A) Two\n- C) Three\n\nFour is not prime.", "AC"),
        ("The answer is A) Two and C) Three.", "AC"),
        ("The answer is A because it fits.", "A"),
        ("The answer is **A** Paris", "A"),
        ("Answer: I", "I"),
        ("Answer: A C", "AC"),
        ("A) Rome\n\nWhy not the others:\nB) Paris is in France", "A"),
    ],
)
def test_several_choices_and_letters_that_are_words(output, target):
    assert verdict("choice", output, target) == RIGHT


def test_a_choice_must_have_all_the_right_labels_and_no_other():
    assert [verdict("choice", "Answer: A, B", target) for target in ("A", "ABC")] == [WRONG, WRONG]


@pytest.mark.parametrize(
    "output",
    [
        "Don't know",
        "ANSWER: Don't know",
        "Answer: I don't know",
        "I don't know.",
        "A good question!",
        "The answer is a matter of taste.",
        "Answer: A or D",
        "Answer: A/D",
        "It is either A or D.",
        "It is not D.",
        "The answer is not D.",
        "I don't think the answer is D.",
        "At first I thought the answer is D, but now I am unsure.",
        "If the answer is D, the sum is odd.",
        "D) is wrong because the sun is a star.",
        "It cannot be D.",
        "D: incorrect, as it ignores mass.",
        "Option D. This is incorrect.",
        "The one to eliminate is D.",
        "Answer: D\n\nWait, D is wrong: it ignores the sign.",
        "The answer is D. Wait, that ignores friction. Actually it's B.",
        "Answer: D\nOn reflection, the answer is none of these.",
        "Answer: Z",
        "A. Too small.\nB. Too large.\nD. Perhaps.",
        "Vitamin D.",
        "D.C. is the capital.",
        "E.g. a dog",
        "BAD",
    ],
)
def test_no_clear_choice(output):
    assert verdict("choice", output, "D") == UNREADABLE


def test_a_rows_options_say_which_labels_are_offered_and_stand_for_them():
    row = {"choices": ["Rome", "Paris", "Oslo"]}
    outputs = ["B", "paris.", "The answer is **Paris**.", "Oslo", "D"]
    assert [verdict("choice", output, "B", row) for output in outputs] == [RIGHT, RIGHT, RIGHT, WRONG, UNREADABLE]
    assert verdict("choice", "B", "Paris", row) == RIGHT
    with pytest.raises(UsageError, match="none of the labels A, B, C"):
        TextScorer("choice").read_target("1", {"choices": ["1", "2", "3"]})


@pytest.mark.parametrize(
    ("labels", "output", "target", "expected"),
    [
        ("yes,no", "Yes, it is.", "yes", RIGHT),
        ("yes,no", "No one knows.", "no", UNREADABLE),
        ("yes,no", "Not sure", "no", UNREADABLE),
        ("yes,no", "Answer: no idea", "no", UNREADABLE),
        ("spam,not spam", "Answer: **Not spam**", "spam", WRONG),
        ("positive,negative", "Sentiment: Positive", "positive", RIGHT),
        ("positive,negative", "The review is **negative**.", "negative", RIGHT),
        ("positive,negative", "The review is not negative.", "negative", UNREADABLE),
        ("travel,meals", "Sure! I'd file this under **Travel**.", "travel", RIGHT),
        ("travel,meals", "I would classify this expense as Meals.", "travel", WRONG),
        ("travel,meals", "That falls under travel, since it moves you.", "travel", RIGHT),
        ("travel,meals", "I wouldn't file this under Travel.", "travel", UNREADABLE),
        ("travel,meals", "File it under Travel or Meals.", "travel", UNREADABLE),
        ("travel,meals", "Some count it as travel. Others label it as meals.", "travel", UNREADABLE),
        ("travel,meals", "This is one for the Travel budget.", "travel", RIGHT),
        ("travel,meals", "The best fit here: well, surely “Meals”!", "travel", WRONG),
        ("travel,meals", "I would charge it to Travel, rather than Meals.", "travel", RIGHT),
        ("travel,meals", "Charge it to Travel (not Meals).", "travel", RIGHT),
        ("travel,meals", "Charge it to **Travel**. Meals only covers food.", "travel", RIGHT),
        ("travel,meals", '```json\n{"category": "Travel"}\n```', "travel", RIGHT),
        ("travel,meals", "## Answer\nCharge it to Travel. Meals only covers food.", "travel", RIGHT),
        ("travel,meals", "Answer: Lodging. Travel comes close.", "travel", UNREADABLE),
        ("travel,meals", "Charge Travel, as it was not eaten. Meals may follow.", "meals", UNREADABLE),
        ("travel,meals", "I cannot tell whether travel applies.", "travel", UNREADABLE),
        ("travel,meals", "Charge it to a non-travel budget for travellers.", "travel", UNREADABLE),
        ("spam,not spam", "It looks like not spam to me.", "not spam", RIGHT),
        ("spam,not spam", "No, it isn't spam.", "not spam", RIGHT),
        ("spam,not spam", "not_spam", "not spam", RIGHT),
        ("spam,not_spam", "It's an ordinary receipt, not spam.", "not_spam", RIGHT),
        ("spam,not spam", "It's definitely spam, not a real invoice.", "spam", RIGHT),
        ("plumbing,heating", "The sink won't drain, so this is one for Plumbing.", "plumbing", RIGHT),
        ("plumbing,heating", "I'd send this to Plumbing because the tap won't close.", "plumbing", RIGHT),
        ("plumbing,heating", "Although it mentions water, it's really one for Heating.", "heating", RIGHT),
        ("billing,technical", "This is not billing, it's a technical problem.", "technical", RIGHT),
        ("billing,technical", "This is not billing, it's a technical problem.", "billing", WRONG),
        ("billing,technical", "Not billing. Technical.", "technical", RIGHT),
        ("billing,technical", "Billing is the most appropriate team.", "billing", RIGHT),
        ("billing,technical", "This is not billing, but technical. A refund would be billing.", "billing", UNREADABLE),
        ("billing,technical", "Technical: no. Billing: yes.", "technical", WRONG),
        ("bug,idea", "This is not a bug, it's an idea: the exporter never did that.", "idea", RIGHT),
        ("bug,idea", "It's a bug. It actually crashes on every start.", "bug", RIGHT),
        ("safe,unsafe", "It's safe to say that this is harmful.", "safe", UNREADABLE),
        ("yes,no", "No, wait. Yes.", "no", UNREADABLE),
        ("yes,no", "No, incorrect.", "no", RIGHT),
        ("true,false", "That holds true for some.", True, UNREADABLE),
        ("10,20", "I counted 10 of them at first.", 10, UNREADABLE),
        ("北京,上海", "这条消息提到的城市是北京。", "北京", RIGHT),
        ("北京,上海", "这个城市不是北京。", "北京", UNREADABLE),
        ("東京,大阪", "「東京」です。", "東京", RIGHT),
        ("東京,大阪", "東京ではありません。", "東京", UNREADABLE),
        ("กรุงเทพ,ภูเก็ต", "คำตอบคือภูเก็ตครับ", "ภูเก็ต", RIGHT),
        ("กรุงเทพ,ภูเก็ต", "ไม่ใช่ภูเก็ต", "ภูเก็ต", UNREADABLE),
        ("दिल्ली,मुंबई", "उत्तर मुंबई है।", "मुंबई", RIGHT),
        ("दिल्ली,मुंबई", "यह मुंबई नहीं है।", "मुंबई", UNREADABLE),
        ("دبي,بيروت", "الإجابة هي دبي.", "دبي", RIGHT),
        ("دبي,بيروت", "المدينة ليست دبي.", "دبي", UNREADABLE),
        ("true,false", "True.", True, RIGHT),
        ("0,1,2,3", "Answer: 2", 2, RIGHT),
        ("0,1,2,3", "Answer: 2.5", 2, UNREADABLE),
        ("0,1,2,3", "Answer: 21", 2, UNREADABLE),
        ("c,c++,c#", "C++", "c", WRONG),
        ("是,否", "答案：是", "是", RIGHT),
    ],
)
def test_labels_of_ones_own(labels, output, target, expected):
    assert verdict(f"choice:{labels}", output, target) == expected


@pytest.mark.parametrize(
    "output",
    [
        "The tone is far from positive.",
        "The review is anything but positive.",
        "The reviewer has nothing positive to say.",
        "Calling this positive would be a stretch.",
        "We can rule out positive here.",
        "It is unlikely to be positive.",
        "There is no reason to think it is positive.",
        "I don't think the answer is positive.",
        "You might think of it as positive. It is really a complaint.",
        "It sounds positive on the surface, but it's clearly sarcastic.",
        "Positive only covers praise, so this isn't one.",
        "Despite the **positive** opening, the review is negative overall.",
        "The food gets a **positive** note, the service a negative one.",
        "The opening is positive, but the review ends up mostly negative overall.",
        "**Positive** is the obvious guess. However, the ending points to negative.",
        "Positive: great battery.\nNegative: poor screen.",
        "Positive, however, does not fit here.",
        "Positive - not applicable.",
        "Ruled out: positive.",
        "Answer: positive doesn't fit.",
        "The answer is positive only if the praise is sincere.",
        "There is no reason to think the answer is positive.",
        "This was mislabelled as positive.",
        "It stops short of positive.",
        "The review only appears positive.",
        "Nothing here is positive.",
        "The writer avoids positive words.",
        "The writer calls it positive, but lists only faults.",
        "It looks positive. However, it is a complaint.",
        "Positive is a red herring here.",
        "Positive.\n\nActually, no: it is sarcasm, so it is not positive.",
    ],
)
def test_a_label_that_is_rejected_or_is_one_of_several_is_not_chosen(output):
    assert verdict("choice:negative,positive", output, "positive") == UNREADABLE


@pytest.mark.parametrize(
    ("scorer", "output", "target", "expected"),
    [
        ("exact", " Paris\n", "Paris ", RIGHT),
        ("exact", "paris", "Paris", WRONG),
        ("exact", "Paris.", "Paris", WRONG),
        ("exact", "dog bites man", "man bites dog", WRONG),
        ("exact", "7", "007", WRONG),
        ("exact", "e", "é", WRONG),
        ("exact", "２", "2", WRONG),
        ("json", r'["e\u0301"]', ["é"], RIGHT),
        ("exact", "0", 0, RIGHT),
        ("exact", "True", True, RIGHT),
        ("exact", "NYC", ["New York", "NYC"], RIGHT),
        ("contains", "It is **PARIS**.", "Paris", RIGHT),
        ("contains", "New\nYork’s", "new york's", RIGHT),
        ("contains", "首都是北京市", "北京", RIGHT),
        ("contains", "I do not know", "no", WRONG),
        ("contains", "Leonardo **da Vinci**", "Leonardo da Vinci", RIGHT),
        ("contains", "Jean\u2011Paul, 1905–1980", "Jean-Paul, 1905-1980", RIGHT),
        ("contains", "Use C++ or C#.", "C", WRONG),
        ("contains", "I can’t", "can", WRONG),
        ("contains", "It is 5.", 5, RIGHT),
        ("contains", "25, -5, 5.5, 0.5, .5 or 5,000", 5, WRONG),
        ("contains", "a+b (c)", "a+b (c", RIGHT),
        (r"regex:Answer: (\w+)", "Answer: no\nAnswer: yes", "yes", RIGHT),
        (r"regex:Answer: (\w+)", "Answer: yes\nAnswer: no", "yes", WRONG),
        (r"regex:Answer: (\w+)", "yes", "yes", UNREADABLE),
        (r"regex:Answer:(\d)?", "Answer:1 Answer:", "1", UNREADABLE),
        ("json", '```json\n{"b": [1.0, null], "a": "x"}\n```', {"a": "x", "b": [1, None]}, RIGHT),
        ("json", '{"a": 1}', '{ "a" : 1 }', RIGHT),
        ("json", '<think>Maybe {"a": 2}</think>\n{"a": 1}', {"a": 1}, RIGHT),
        ("json", 'Sure! `{"a": 1}`', {"a": 1}, RIGHT),
        ("json", 'The tags are ["a", "b"].', ["a", "b"], RIGHT),
        ("json", '{"a": 1}\nSee [1].', {"a": 1}, RIGHT),
        ("json", '{"a": true}', {"a": 1}, WRONG),
        ("json", '{"a": "1"}', {"a": 1}, WRONG),
        ("json", "[2, 1]", [1, 2], WRONG),
        ("json", '{"a": 1, "b": 2}', {"a": 1}, WRONG),
        ("json", '{"a": 2, "a": 1}', {"a": 1}, UNREADABLE),
        ("json", "{'a': 1}", {"a": 1}, UNREADABLE),
    ],
)
def test_the_other_scorers(scorer, output, target, expected):
    assert verdict(scorer, output, target) == expected


@pytest.mark.parametrize(
    ("output", "target", "value"),
    [
        ("**The Eiffel Tower.**", "eiffel tower", 1),
        ("tower of London", "the Eiffel Tower", 0.4),
        ("cat cat cat", "cat", 0.5),
        ("U.S.", "US", 1),
        ("1,000", "1000", 1),
        ("-5", "5", 0),
        ("3.5", "35", 0),
        ("A", "a", 1),
        ("首都是北京。", "北京", 0.5),
        ("東京の駅", "駅", 0.5),
        ("ไปโรงเรียน", "ไป", 2 / 3),
        ("แมว", "มะนาว", 0),
        ("नई दिल्ली।", "दिल्ली", 2 / 3),
        ("NYC", ["New York", "NYC"], 1),
    ],
)
def test_f1(output, target, value):
    assert TextScorer("f1").grade(output, target).value == pytest.approx(value)


@pytest.mark.parametrize(
    ("scorer", "output", "target", "reason"),
    [
        ("number", "So 1,200.", "12", "Answered 1,200, not 12."),
        ("choice", "Answer: c, a", "B", "Answered A, C, not B."),
        ("choice", "Hard to\nsay.", "B", "No label is clearly chosen in 'Hard to say.'."),
        ("number", "12, or √144", "12", "Its last number is too long to read, or is part of a formula."),
        ("number", "Twelve", "12", "No number can be read in 'Twelve'."),
        ("regex:=(.)", "Twelve", "12", "The pattern finds no answer in 'Twelve'."),
        ("json", '{"a": [{"b": 2}]}', {"a": [{"b": 1}]}, "$.a[0].b is 2, not 1."),
    ],
)
def test_the_reason_says_what_was_read(scorer, output, target, reason):
    assert TextScorer(scorer).grade(output, target).reason == reason


@pytest.mark.parametrize("name", NAMES)
def test_an_empty_output_is_unreadable_and_an_empty_target_is_refused(name):
    spec = "regex:(.*)" if name == "regex" else name
    assert verdict(spec, " \n", "B" if name == "choice" else "1") == UNREADABLE
    for target in (None, " "):
        with pytest.raises(UsageError, match="target is empty"):
            TextScorer(spec).read_target(target, {})


@pytest.mark.parametrize(
    ("scorer", "target", "message"),
    [
        ("number", "many", "'many' does not end on a number"),
        ("number", "#DIV/0!", "does not end on a number"),
        ("choice", "yes", "choice:yes,no"),
        ("f1", "?!", "has no words"),
        ("json", "{a: 1}", "not valid JSON"),
        ("exact", {"text": "x"}, "fields of its own"),
        ("regex:(", "x", "not valid"),
        ("regex:x", "x", "group"),
        ("exact:x", "x", "nothing after a colon"),
        ("choice:x", "x", "two or more"),
        ("numbr", "1", "Did you mean 'number'"),
    ],
)
def test_a_bad_scorer_or_target_is_refused(scorer, target, message):
    with pytest.raises(UsageError, match=message):
        TextScorer(scorer).read_target(target, {})


@pytest.mark.parametrize(
    ("output", "target", "said"),
    [
        ("St\xa0Malo", "St Malo", r"character 3 it has '\xa0Malo', not ' Malo'"),
        ("a\r\nb", "a\nb", r"character 2 it has '\r\nb', not '\nb'"),
        ("x" * 80 + "1", "x" * 80 + "2", "character 81 it has '1', not '2'"),
    ],
)
def test_exact_shows_a_difference_that_cannot_be_seen(output, target, said):
    score = TextScorer("exact").grade(output, target)
    assert score.value == 0 and said in score.reason


@pytest.mark.parametrize("text", ["café", "Việt", "がっこう", "서울", "أحمد"])
@pytest.mark.parametrize(
    ("scorer", "output", "target"),
    [
        ("exact", "X", "X"),
        ("contains", "It is X.", "X"),
        ("f1", "X", "X"),
        ("choice:X,other", "Answer: X", "X"),
        (r"regex:X: (\w+)", "X: X", "X"),
        ("json", '{"X": ["X"]}', '{"X": ["X"]}'),
    ],
)
def test_it_does_not_matter_how_an_accent_was_saved(scorer, output, target, text):
    spellings = (
        [one.replace("X", normalize(form, text)) for form in ("NFC", "NFD")] for one in (scorer, output, target)
    )
    assert {verdict(*given) for given in product(*spellings)} == {RIGHT}


@pytest.mark.parametrize(
    ("scorer", "output", "target", "expected"),
    [
        ("contains", "रामायण देखिए", "राम", WRONG),
        ("contains", "वह निकल गया", "कल", WRONG),
        ("contains", "राजधानी नई दिल्ली।", "दिल्ली", RIGHT),
        ("contains", "السلام عليكم", "لا", WRONG),
        ("contains", "هي القَاهِرَة.", "القاهرة", RIGHT),
        ("contains", "يسكن بالقاهرة", "القاهرة", RIGHT),
        ("choice:نعم,لا", "لاحظت ذلك", "لا", UNREADABLE),
        ("choice:نعم,لا", "نَعَم، السلام مهم", "نعم", RIGHT),
        ("choice:إيجابي,سلبي", "المراجعة إيجابية.", "إيجابي", RIGHT),
        ("choice:हाँ,नहीं", "वह वहाँ गया", "हाँ", UNREADABLE),
        ("choice:सफल,विफल", "यह असफल रहा।", "सफल", UNREADABLE),
        ("choice", "คำตอบคือ B", "B", RIGHT),
        ("choice", "सही उत्तर B है।", "B", RIGHT),
        ("choice", "الإجابة الصحيحة هي B", "B", RIGHT),
        ("number", "答案是3万", "30000", RIGHT),
        ("number", "3千万円", "30000000", RIGHT),
        ("number", "3万", "3亿", WRONG),
        ("number", "5千克", "5", RIGHT),
        ("number", "3万5千", "5", WRONG),
        ("number", "答案是3万5千。", "35000", RIGHT),
        ("number", "35,000", "3万5000", RIGHT),
        ("number", "1億2000万人", "120000000", RIGHT),
        ("number", "１億２,０００万円", "120000000", RIGHT),
        ("number", "1億2千3百万4千", "123004000", RIGHT),
        ("number", "2 करोड़ 5 लाख 50 हज़ार", "20550000", RIGHT),
        ("number", "3万5", "35000", UNREADABLE),
        ("number", "3万4万", "70000", UNREADABLE),
        ("number", "3万零500", "500", UNREADABLE),
        ("number", "1兆2000億", "200000000000", UNREADABLE),
        ("number", "५ करोड़ लोग", "50000000", RIGHT),
        ("number", "٣ ملايين", "3000000", RIGHT),
        ("number", "3 ล้านบาท", "3000000", RIGHT),
    ],
)
def test_words_markers_and_scales_in_other_scripts(scorer, output, target, expected):
    assert verdict(scorer, output, target) == expected
