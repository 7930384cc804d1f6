"""The CAP server and its gateway behave as the tests of OData assume."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from batch_assets_tests.support.forks import wait_for

pytestmark = pytest.mark.services

CUSTOMER = {"legacyID": "A", "companyName": "Acme", "country": "UK"}
COUNT = "select count(*) from Northwind_Customers"


@pytest.fixture(params=[4, 2])
def client(cap, request):
    with httpx.Client(base_url=cap.url(request.param), auth=cap.user, trust_env=False, timeout=60) as client:
        client.headers["accept"] = "application/json"
        client.headers["x-csrf-token"] = client.get("", headers={"x-csrf-token": "Fetch"}).headers["x-csrf-token"]
        yield client


def test_a_write_needs_a_user_a_token_and_its_session(cap, client):
    assert "Northwind.Orders" in client.get("$metadata", headers={"accept": "application/xml"}).text
    assert client.post("Customers", json=CUSTOMER, auth=("alice", "wrong")).status_code == 401
    assert [client.post("Customers", json=CUSTOMER).status_code for _ in range(2)] == [201, 201]
    cap.expire_sessions()
    refused = client.post("Customers", json=CUSTOMER)
    assert (refused.status_code, refused.headers["x-csrf-token"], cap.value(COUNT)) == (403, "Required", 2)


def test_an_access_token_ends(cap, client):
    def status():
        token = client.post(cap.token_url, auth=cap.client, data={"grant_type": "client_credentials"}).json()
        return client.get("Orders", auth=None, headers={"authorization": f"Bearer {token['access_token']}"}).status_code

    assert status() == 200
    cap.set(token_seconds=0)
    assert status() == 401


def test_errors_and_warnings_name_their_targets(client):
    refused = client.post("Orders", json={"freight": "-1", "Items": [{"quantity": 1}, {"quantity": 0}]})
    assert refused.status_code == 400
    assert '"freight"' in refused.text
    assert '"Items[1]/quantity"' in refused.text
    assert "NO_POSTAL_CODE" in str(client.post("Customers", json=CUSTOMER | {"postalCode": None}).headers)
    assert [client.post("Products", json={"name": "Tea"}).status_code for _ in range(2)] == [201, 500]


@pytest.mark.parametrize(("moment", "arrived"), [("before", 0), ("after", 1)])
def test_a_call_is_held_or_dropped(cap, client, moment, arrived):
    cap.fault(drop=moment)
    with pytest.raises(httpx.RemoteProtocolError):
        client.post("Customers", json=CUSTOMER)
    assert cap.value(COUNT) == arrived
    cap.fault(hold=moment)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(client.post, "Customers", json=CUSTOMER)
        wait_for(cap.held)
        meanwhile = cap.value(COUNT)
        cap.release()
        assert (meanwhile, answer.result().status_code, cap.value(COUNT)) == (2 * arrived, 201, arrived + 1)
