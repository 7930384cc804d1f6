"""An OData service whose answers a test writes, for what CAP does not do on demand."""

import json
import re

from batch_assets_tests.support.service import Reply

V4 = """<edmx:Edmx Version="4.01" xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx"><edmx:DataServices>
<Schema Namespace="com.shop" Alias="self" xmlns="http://docs.oasis-open.org/odata/ns/edm">
  <EnumType Name="Size"><Member Name="Small"/><Member Name="Large"/></EnumType>
  <EnumType Name="Days" IsFlags="true"><Member Name="Mon" Value="1"/><Member Name="Tue" Value="2"/></EnumType>
  <TypeDefinition Name="Code" UnderlyingType="Edm.String" MaxLength="3"/>
  <ComplexType Name="Address"><Property Name="City" Type="self.Code"/></ComplexType>
  <EntityType Name="Base" Abstract="true">
    <Key><PropertyRef Name="No"/></Key><Property Name="No" Type="Edm.Int64" Nullable="false"/>
  </EntityType>
  <EntityType Name="Order" BaseType="self.Base">
    <Property Name="Ref" Type="Edm.Int32"/>
    <Property Name="Name" Type="Edm.String" Nullable="false"/>
    <Property Name="Stamp" Type="Edm.String"><Annotation Term="Org.OData.Core.V1.Computed"/></Property>
    <Property Name="Place" Type="Edm.GeographyPoint"/>
    <Property Name="Address" Type="self.Address"/>
    {more}
    <NavigationProperty Name="Items" Type="Collection(self.Item)" ContainsTarget="true"/>
  </EntityType>
  <EntityType Name="Item">
    <Key><PropertyRef Name="Line"/></Key>
    <Property Name="Line" Type="Edm.Int32"/><Property Name="Count" Type="Edm.Int32"/>
  </EntityType>
  <EntityContainer Name="Shop">
    <EntitySet Name="Orders" EntityType="self.Order"/><EntitySet Name="Returns" EntityType="self.Order"/>
  </EntityContainer>
</Schema></edmx:DataServices></edmx:Edmx>"""

V2 = """<edmx:Edmx Version="1.0" xmlns:edmx="http://schemas.microsoft.com/ado/2007/06/edmx"
  xmlns:sap="http://www.sap.com/Protocols/SAPData"><edmx:DataServices>
<Schema Namespace="SHOP" xmlns="http://schemas.microsoft.com/ado/2008/09/edm">
  <EntityType Name="Order">
    <Key><PropertyRef Name="No"/></Key><Property Name="No" Type="Edm.Int64" Nullable="false"/>
    <Property Name="Ref" Type="Edm.Int32" sap:creatable="false"/>
    {more}
    <NavigationProperty Name="Items" Relationship="SHOP.Lines" FromRole="From" ToRole="To"/>
  </EntityType>
  <EntityType Name="Item">
    <Key><PropertyRef Name="No"/><PropertyRef Name="Line"/></Key><Property Name="No" Type="Edm.Int64"/>
    <Property Name="Line" Type="Edm.Int32"/><Property Name="Count" Type="Edm.Int32"/>
  </EntityType>
  <Association Name="Lines">
    <End Type="SHOP.Order" Multiplicity="1" Role="From"/><End Type="SHOP.Item" Multiplicity="*" Role="To"/>
  </Association>
  <EntityContainer Name="Shop"><EntitySet Name="Orders" EntityType="SHOP.Order"/></EntityContainer>
</Schema></edmx:DataServices></edmx:Edmx>"""


def metadata(version, more=""):
    return (V4 if version == 4 else V2).format(more=more)


def response(status, body="", headers="", id=None):
    """One part. `headers` are lines."""
    named = f"Content-ID: {id}\r\n" if id else ""
    text = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
    head = "".join(f"{line}\r\n" for line in headers.splitlines())
    return f"Content-Type: application/http\r\n{named}\r\nHTTP/1.1 {status} Words\r\n{head}\r\n{text}"


def changeset(*parts):
    return "Content-Type: multipart/mixed; boundary=inner\r\n\r\n" + joined(parts, "inner")


def joined(parts, boundary="outer"):
    return "".join(f"--{boundary}\r\n{part}\r\n" for part in parts) + f"--{boundary}--\r\n"


def batch(*parts, cut=0, **headers):
    body = joined(parts)
    return Reply(200, body[: len(body) - cut], {"Content-Type": 'multipart/mixed; boundary="outer"', **headers})


def created(ref):
    return changeset(response(201, {"No": str(100 + ref)}))


def error(status, message="no", **more):
    return response(status, {"error": {"code": "X", "message": message, **more}})


def refs(request):
    return [int(each) for each in re.findall(rb'"Ref":(\d+)', request.content)]


def serve(service, *replies, version=4, more="", pages=None):
    """Gives the first batches these replies, and creates all of any later one. Returns the batches as they come."""
    batches, left = [], iter(replies)

    def respond(request):
        if request.method == "GET":
            path = request.path.partition("?")[0].rpartition("/")[2]
            return Reply(200, metadata(version, more) if path == "$metadata" else (pages or {}).get(path, {}))
        batches.append(request)
        return next(left, None) or batch(*map(created, refs(request)))

    service.respond = respond
    return batches
